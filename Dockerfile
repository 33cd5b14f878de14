FROM python:3.14-slim AS build
WORKDIR /source
COPY requirements/image.txt .
RUN python -m venv --without-pip /opt/kindred \
    && pip --python /opt/kindred/bin/python install --no-cache-dir --no-deps --requirement image.txt \
    && find /opt/kindred -type d -name tests -prune -exec rm -r {} +
COPY pyproject.toml README.md ./
COPY app app
RUN pip --python /opt/kindred/bin/python install --no-cache-dir --no-deps . \
    && NUMBA_CACHE_DIR=/opt/kindred/kernels /opt/kindred/bin/kindred compile --portable

FROM python:3.14-slim
RUN useradd --uid 10001 --no-create-home kindred && install -d -o 10001 -g 10001 /data
COPY --from=build /opt/kindred /opt/kindred
ENV PATH=/opt/kindred/bin:$PATH \
    KINDRED_STORE=/data \
    NUMBA_CACHE_DIR=/opt/kindred/kernels \
    MALLOC_ARENA_MAX=2
USER 10001
VOLUME /data
EXPOSE 8000
# Unlike urllib, http.client ignores HTTP_PROXY.
HEALTHCHECK --interval=15s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/ready'); raise SystemExit(c.getresponse().status != 200)"]
CMD ["kindred", "serve", "--host", "0.0.0.0"]
