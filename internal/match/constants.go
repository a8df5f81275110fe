package match

import (
	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/parser"
)

// comparesConstants reports whether source compares two quoted strings.
func comparesConstants(source string) bool {
	tree, err := parser.Parse(source)
	return err == nil && ast.Find(tree.Node, func(node ast.Node) bool {
		binary, ok := node.(*ast.BinaryNode)
		if !ok || binary.Operator == "+" {
			return false
		}
		_, left := binary.Left.(*ast.StringNode)
		_, right := binary.Right.(*ast.StringNode)
		return left && right
	}) != nil
}
