# Each target has the user, the paths and the entry point that Klamm relies on in the official image.

FROM klamm-stand-in-debian AS redis
USER redis
WORKDIR /tmp
CMD ["redis-server"]

FROM klamm-stand-in-debian AS prometheus
RUN rm -r /etc/prometheus/* && install -d -o nobody /prometheus
USER nobody
WORKDIR /prometheus
ENTRYPOINT ["prometheus"]
CMD ["--config.file=/etc/prometheus/prometheus.yml", "--storage.tsdb.path=/prometheus"]

FROM klamm-stand-in-debian AS kafka
RUN useradd appuser \
    && install -d -o appuser /opt/kafka/config /var/lib/kafka/data /mnt/shared/config /etc/kafka/docker \
    && cd /etc/kafka/docker && touch server.properties \
    && echo 'Configuration: {Loggers: {Root: {level: INFO}}}' | tee log4j2.yaml > tools-log4j2.yaml
COPY jars /opt/kafka/libs
COPY run-kafka /etc/kafka/docker/run
USER appuser
CMD ["/etc/kafka/docker/run"]

FROM klamm-stand-in-debian AS python
COPY wheels /wheels
ENV PIP_NO_INDEX=1 PIP_FIND_LINKS=/wheels
