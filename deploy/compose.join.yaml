# Adds join, for labels that come later. See docs/deploy.md.
services:
  stream-nb:
    environment:
      STREAM_NB_KEYED: "true"  # so that the labeled topic is compacted, whichever starts first

  join:
    extends: {file: compose.yaml, service: stream-nb}
    command: [join]
    ports: !override ["127.0.0.1:8081:8080"]
    volumes: !override ["join:/data"]

volumes:
  join:
