# Stands in for a Tayga user's project: the names and keys that the overlay meets there.
name: tayga
services:
  redpanda: { image: "stand-in:1" }
  clickhouse: { image: "stand-in:1" }
  tayga-notifier:
    image: stand-in:1
    command: [tayga-notifier]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    environment:
      TAYGA_CONFIG: /etc/tayga/notifier.toml
      TAYGA__KAFKA__BROKERS: redpanda:9092
      TAYGA__CLICKHOUSE__URL: http://clickhouse:8123
    volumes: ["./notifier.toml:/etc/tayga/notifier.toml:ro"]
    healthcheck: { test: [CMD, bash, -c, "true"] }
    deploy: { resources: { limits: { memory: 128M } } }
    depends_on: [redpanda, clickhouse]
