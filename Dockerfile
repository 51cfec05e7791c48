# The builder runs on the host's architecture and compiles for the target's, so no emulation is needed.
FROM --platform=$BUILDPLATFORM node:22-bookworm-slim AS build
WORKDIR /src
COPY . .
ARG TARGETARCH
RUN npm run build -- --arch "$(echo "$TARGETARCH" | sed s/amd64/x64/)" --out out/cygnet && mkdir out/data

FROM debian:bookworm-slim
COPY --from=build /src/out/cygnet /usr/local/bin/cygnet
COPY --from=build --chown=10001:10001 /src/out/data /data
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 1883 5050 5080
HEALTHCHECK --interval=30s --timeout=10s CMD ["cygnet", "status"]
ENTRYPOINT ["cygnet"]
CMD ["run"]
