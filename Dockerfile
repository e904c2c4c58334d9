FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
# Linked statically, so that the image needs no system. Naming the target keeps the flag away from
# build scripts and macros.
RUN RUSTFLAGS="-C target-feature=+crt-static -C strip=symbols" \
    cargo install --locked --path . --root /out --target "$(rustc --print host-tuple)" \
    && mkdir /out/data

FROM scratch
COPY --from=build /out/bin/millrace /usr/local/bin/millrace
# For `millrace copy` to or from rediss:// URLs.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build --chown=999:999 /out/data /data
USER 999:999
WORKDIR /data
VOLUME /data
# Protected mode stays on, so clients outside the container need a password: MILLRACE_REQUIREPASS.
ENV PATH=/usr/local/bin MILLRACE_DEFAULTS="--dir /data --bind * -::* --http-port 8080"
EXPOSE 6379 8080
HEALTHCHECK --interval=10s --timeout=10s --start-period=60s CMD ["millrace", "ping"]
ENTRYPOINT ["millrace"]
