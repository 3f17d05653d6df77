# See docs/guide/install.md. singularity.def builds the same image.
FROM debian:12.12-slim

# 12.6, 13 or cpu
ARG CUDA=12.6
# no leaves TemplateFlow's files out
ARG TEMPLATES=yes

COPY . /opt/source
RUN bash /opt/source/container/install.sh "$CUDA" "$TEMPLATES"

ENV PATH=/opt/rest2task/bin:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin \
    LANG=C.UTF-8 \
    TEMPLATEFLOW_HOME=/opt/templateflow \
    NO_ET=1 \
    NIPYPE_NO_ET=1 \
    HF_HUB_OFFLINE=1 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility

LABEL org.opencontainers.image.title=rest2task \
      org.opencontainers.image.licenses=Apache-2.0

WORKDIR /tmp
ENTRYPOINT ["rest2task"]
CMD ["--help"]
