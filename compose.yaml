# Two replicas on one PostgreSQL store, on ports 8000 and 8001.
#   KINDRED_API_KEYS=team:key POSTGRES_PASSWORD=... docker compose up --build
x-replica: &replica
  build: .
  read_only: true
  restart: unless-stopped
  stop_grace_period: 60s
  mem_limit: 2g
  environment:
    KINDRED_API_KEYS: ${KINDRED_API_KEYS:?set it to team:key}
    KINDRED_STORE: postgresql://kindred@store/kindred
    PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password}
  depends_on:
    store:
      condition: service_healthy

services:
  kindred-1:
    <<: *replica
    ports: ["127.0.0.1:8000:8000"]
  kindred-2:
    <<: *replica
    ports: ["127.0.0.1:8001:8000"]
  store:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: kindred
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password}
    volumes:
      - store:/var/lib/postgresql/data
    healthcheck:
      test: ["CMD", "pg_isready", "-h", "127.0.0.1", "-U", "kindred"]
      interval: 2s
      retries: 30

volumes:
  store:
