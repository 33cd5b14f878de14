# Adds a Dask scheduler and workers to compose.yaml. Parquet lies in the host's folder SOURCES.
#   SOURCES=/srv/data docker compose -f compose.yaml -f compose.dask.yaml up --build --scale worker=4
x-sources: &sources ${SOURCES:?name a folder that user 10001 may read and write}:/sources

x-replica: &replica
  volumes: [*sources]
  networks: [default, dask]
  environment:
    KINDRED_SOURCES: /sources
    KINDRED_DASK_ADDRESS: tcp://scheduler:8786

x-dask: &dask
  build: .
  read_only: true
  restart: unless-stopped
  tmpfs: [/tmp]
  networks: [dask]  # Dask runs whatever it is sent, so it publishes no port
  healthcheck:
    disable: true

services:
  kindred-1: *replica
  kindred-2: *replica
  scheduler:
    <<: *dask
    command: dask scheduler --no-dashboard
  worker:
    <<: *dask
    # Left to itself, Dask would take the container's memory divided by the host's cores.
    command: dask worker tcp://scheduler:8786 --nthreads 1 --memory-limit 4GiB --no-dashboard
    mem_limit: 4g
    volumes: [*sources]
    environment:
      POLARS_MAX_THREADS: "1"
      DASK_TEMPORARY_DIRECTORY: /tmp

networks:
  dask:
