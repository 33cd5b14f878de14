FROM python:3.13-slim AS build
WORKDIR /source
COPY requirements/image.txt .
RUN python -m venv /opt/kindred \
    && /opt/kindred/bin/pip install --no-cache-dir --no-deps --requirement image.txt
COPY pyproject.toml README.md ./
COPY app app
RUN /opt/kindred/bin/pip install --no-cache-dir --no-deps . \
    && NUMBA_CACHE_DIR=/data/kernels /opt/kindred/bin/kindred compile

FROM python:3.13-slim
RUN useradd --uid 10001 --no-create-home kindred
COPY --from=build /opt/kindred /opt/kindred
# A new volume starts as a copy of this. On another CPU the kernels are compiled into it once.
COPY --from=build --chown=10001:10001 /data /data
ENV PATH=/opt/kindred/bin:$PATH \
    KINDRED_STORE=/data \
    NUMBA_CACHE_DIR=/data/kernels \
    MPLCONFIGDIR=/data/fonts \
    MALLOC_ARENA_MAX=2
USER 10001
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=180s \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/ready')"]
CMD ["kindred", "serve", "--host", "0.0.0.0"]
