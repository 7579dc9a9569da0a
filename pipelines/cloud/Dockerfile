# A worker image with the kernels compiled, and a Flex Template launcher on top of it. From the source folder:
#   docker build --platform linux/amd64 -f pipelines/cloud/Dockerfile --target worker -t WORKER_IMAGE .
#   docker build --platform linux/amd64 -f pipelines/cloud/Dockerfile --target launcher -t LAUNCHER_IMAGE \
#     --build-arg LAUNCHER_BASE=IMAGE .
# The kernels are compiled for x86-64, so --platform matters on an Arm machine such as a Mac.
# The launching machine must have the same versions of Python and Beam.
ARG BEAM=2.79.0
ARG PYTHON=3.14
# Only the launcher needs this. Set it to Google's python3-template-launcher-base image.
ARG LAUNCHER_BASE=scratch

FROM apache/beam_python${PYTHON}_sdk:${BEAM} AS worker
ARG BEAM
ARG EXTRAS=aws,gcp
COPY pyproject.toml README.md LICENSE /src/
COPY beam_tok /src/beam_tok
RUN pip install --no-cache-dir "/src[${EXTRAS}]" "apache-beam==${BEAM}"

# Numba keys its cache by CPU model, so the kernels are compiled for a generic one. Any CPU with AVX2 runs x86-64-v3.
ENV NUMBA_CACHE_DIR=/opt/kernels NUMBA_CPU_NAME=x86-64-v3 NUMBA_CPU_FEATURES=""
COPY pipelines/cloud/check_cluster.py pipelines/cloud/warm_up.py /src/
RUN python /src/warm_up.py

FROM ${LAUNCHER_BASE} AS launcher-base

FROM worker AS launcher
COPY --from=launcher-base /opt/google/dataflow/python_template_launcher /opt/google/dataflow/
COPY pipelines/cloud/flex_template.py /template/
ENV FLEX_TEMPLATE_PYTHON_PY_FILE=/template/flex_template.py
ENTRYPOINT ["/opt/google/dataflow/python_template_launcher"]
