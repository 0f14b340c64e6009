# From the checkout's root: docker build -f deploy/Dockerfile -t stream-nb:0.1.0 .
FROM python:3.14-slim

# numba keys compiled kernels by processor, and the image must start on any.
ENV NUMBA_CPU_NAME=generic \
    NUMBA_CPU_FEATURES="" \
    STREAM_NB_CACHE=/opt/stream-nb/cache

ARG EXTRAS=cloud,http,images,pkcs12,registry
COPY pyproject.toml README.md scripts/constraints.txt /usr/src/stream-nb/
COPY stream_nb /usr/src/stream-nb/stream_nb
RUN python -m venv /opt/stream-nb \
    && /opt/stream-nb/bin/pip install --no-cache-dir \
        --constraint /usr/src/stream-nb/constraints.txt "/usr/src/stream-nb[$EXTRAS]" \
    && /opt/stream-nb/bin/python -I -m stream_nb.service.warmup \
    && /opt/stream-nb/bin/python -I -m stream_nb.jobs.warmup \
    && chmod -R a+rX /opt/stream-nb \
    && install -d -o 10001 -g 10001 /data

# Mutual TLS passes its key through a temporary file, and only /data is writable.
ENV PATH=/opt/stream-nb/bin:$PATH \
    TMPDIR=/data
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8080
ENTRYPOINT ["stream-nb"]
CMD ["run"]
