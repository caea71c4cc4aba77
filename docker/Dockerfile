# From the top of the checkout: docker build -f docker/Dockerfile -t onnxd .
ARG BASE_IMAGE=docker.io/library/debian:bookworm-slim

FROM ${BASE_IMAGE} AS build
WORKDIR /src
COPY config/setup config/setup
RUN config/setup/install-packages config/setup/packages.txt
COPY . .
RUN make && docker/gather-root build/onnxd /image

FROM scratch
COPY --from=build /image /
ENV ONNXD_HOST=:: ONNXD_GRPC_PORT=8500 ONNXD_MODELS=/models OPENBLAS_NUM_THREADS=1 PATH=/usr/bin
USER 65532:65532
EXPOSE 8501 8500
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s CMD ["/usr/bin/onnxd", "health"]
ENTRYPOINT ["/usr/bin/onnxd"]
CMD ["serve"]
