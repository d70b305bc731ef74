FROM golang:1.27 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=dev
RUN CGO_ENABLED=0 go build -trimpath -ldflags="-s -w -X main.version=$VERSION" -o /out/ccproxy ./cmd/ccproxy \
	&& mkdir /out/state

FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /out/ccproxy /usr/local/bin/ccproxy
COPY --from=build --chown=nonroot:nonroot /out/state /var/lib/ccproxy
# The default state directory is then /var/lib/ccproxy, for every command.
ENV XDG_STATE_HOME=/var/lib
VOLUME /var/lib/ccproxy
EXPOSE 8787
ENTRYPOINT ["ccproxy"]
CMD ["serve", "--listen", "0.0.0.0:8787"]
