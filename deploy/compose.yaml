# Two orchestrators and three workers on one PostgreSQL store. docs/guides/deploy.md says how to start it.
x-plimsoll: &plimsoll
  build: { context: .., dockerfile: deploy/Dockerfile }
  image: plimsoll
  init: true
  restart: unless-stopped
  # Longer than the workers' `drain`.
  stop_grace_period: 40s
  environment:
    # The database is reachable only on this file's own network.
    PLIMSOLL_STORE: postgres://plimsoll:${POSTGRES_PASSWORD:?}@postgres/plimsoll?sslmode=disable
    PLIMSOLL_LOG_FORMAT: json
  volumes: ["${PROJECT:?the project's folder}:/project"]
  depends_on:
    postgres: { condition: service_healthy }

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: plimsoll
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: ["store:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host=localhost, --username=plimsoll]
      interval: 2s
      retries: 30

  console:
    <<: *plimsoll
    command: [serve, --only, orchestrator, --listen, "0.0.0.0:7566"]
    ports: ["127.0.0.1:7566:7566"]

  orchestrator:
    <<: *plimsoll
    command: [serve, --only, orchestrator]

  worker:
    <<: *plimsoll
    command: [serve, --only, worker]
    deploy: { replicas: 3 }

volumes:
  store:
