# Two pairs of ingest and worker, each for its own group of arrays, and one API that follows both.
#
#   docker compose up --build                   the service
#   docker compose --profile demo up --build    and a simulated array on pair a
#
# Ports are published on the host's loopback only, which is why the containers may trust their network.
# Before you publish one more widely, give the service keys and a token: see docs/operations.md.
name: doastream

x-process: &process
  build: .
  init: true
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  volumes:
    - links:/run/doastream
    - state:/var/lib/doastream
    - compiled:/var/cache/doastream

x-health: &health
  interval: 15s
  timeout: 10s
  start_period: 180s # The first start compiles the estimator.

services:
  ingest-a: &ingest
    <<: *process
    command: ingest --ingest tcp://0.0.0.0:5555 --trusted-network
    environment:
      DOASTREAM_LINK: ipc:///run/doastream/a
    ports: ["127.0.0.1:5555:5555"]
    healthcheck:
      <<: *health
      test: [CMD, doastream, ingest, --check]

  worker-a: &worker
    <<: *process
    command: worker --publish tcp://0.0.0.0:5556 --trusted-network
    environment:
      DOASTREAM_LINK: ipc:///run/doastream/a
      DOASTREAM_STATE_DIR: /var/lib/doastream/a
    ports: ["127.0.0.1:5556:5556"]
    healthcheck:
      <<: *health
      test: [CMD, doastream, worker, --check]

  ingest-b:
    <<: *ingest
    environment:
      DOASTREAM_LINK: ipc:///run/doastream/b
    ports: ["127.0.0.1:5565:5555"]

  worker-b:
    <<: *worker
    environment:
      DOASTREAM_LINK: ipc:///run/doastream/b
      DOASTREAM_STATE_DIR: /var/lib/doastream/b
    ports: ["127.0.0.1:5566:5556"]

  api:
    <<: *process
    command: api --http 0.0.0.0:8000 --trusted-network --follow ipc:///run/doastream/a --follow ipc:///run/doastream/b
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      <<: *health
      test: [CMD, doastream, status, --http, "127.0.0.1:8000"]

  simulator:
    <<: *process
    profiles: [demo]
    command: simulate --to tcp://ingest-a:5555

volumes:
  links:
  state:
  compiled:
