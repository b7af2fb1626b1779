# One image for the scheduler, the workers and the job, so that their versions agree.
# From the project's root:  docker build -f deploy/Dockerfile -t IMAGE .
ARG BASE=python:3.13-slim
FROM ${BASE}

RUN useradd --uid 10001 --user-group --home-dir /tmp --no-create-home dcosim \
    && python -m venv /opt/dcosim
ENV PATH=/opt/dcosim/bin:$PATH

# The dependencies have a layer of their own, which a change to the code leaves as it is.
ARG EXTRAS=encoder,s3
COPY pyproject.toml /source/
COPY dcosim/__init__.py /source/dcosim/
RUN touch /source/README.md && pip install --no-cache-dir "/source[${EXTRAS}]"
COPY dcosim /source/dcosim
RUN pip install --no-cache-dir --no-deps --force-reinstall /source

# Kernels are compiled for the processor of the machine that builds the image.
# The script lies apart from /source, so that it imports the installed package: numba keys its cache by path.
COPY examples/tickets.py deploy/compile_kernels.py /build/
RUN NUMBA_CACHE_DIR=/opt/kernels python /build/compile_kernels.py && chmod -R a+rX /opt/kernels

# The root is read-only in a pod, so those kernels are copied to /tmp, where font caches go too.
ENV HOME=/tmp NUMBA_CACHE_DIR=/tmp/numba DCOSIM_KERNELS=/opt/kernels
# A pod's log is all that is left of it, so even a crash must write there.
ENV PYTHONUNBUFFERED=1 PYTHONFAULTHANDLER=1
USER 10001:10001
WORKDIR /tmp
# As process 1, Python ignores SIGTERM. On SIGINT a run stops at once and gives up its lease.
STOPSIGNAL SIGINT
CMD ["dcosim", "--help"]
