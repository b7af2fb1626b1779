# One image for the scheduler, the workers and the job, so that their versions agree.
# From the project's root:  docker build -f deploy/Dockerfile -t IMAGE .
ARG BASE=python:3.12-slim

FROM ${BASE} AS build
COPY pyproject.toml README.md /source/
COPY dcosim /source/dcosim
RUN python -m venv /opt/dcosim && /opt/dcosim/bin/pip install --no-cache-dir "/source[s3]"

FROM ${BASE}
RUN useradd --uid 10001 --user-group --home-dir /tmp --no-create-home dcosim
COPY --from=build /opt/dcosim /opt/dcosim
# The root is read-only in a pod, so compiled kernels and font caches go to /tmp.
ENV PATH=/opt/dcosim/bin:$PATH HOME=/tmp NUMBA_CACHE_DIR=/tmp/numba PYTHONUNBUFFERED=1
USER 10001:10001
WORKDIR /tmp
# As process 1, Python ignores SIGTERM. On SIGINT a run stops at once and gives up its lease.
STOPSIGNAL SIGINT
CMD ["dcosim", "--help"]
