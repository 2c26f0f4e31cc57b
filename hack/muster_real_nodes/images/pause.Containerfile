# Stands in for Kubernetes' pause image: it reaps children, and ends at a signal.
FROM scratch
COPY catatonit /pause
USER 65535:65535
ENTRYPOINT ["/pause", "-P"]
