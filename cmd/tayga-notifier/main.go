// Command tayga-notifier is the all-in-one mode, the demo and the operator's CLI.
package main

import (
	"os"

	"github.com/tayganotifier/tayga-notifier/cmd/tayga-notifier/cli"
)

func main() { os.Exit(cli.Main()) }
