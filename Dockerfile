FROM python:3.12-slim

COPY . /source
RUN pip install --no-cache-dir /source \
    && useradd --uid 10001 --create-home doastream \
    && install -d -o doastream -g doastream /var/lib/doastream /var/cache/doastream /run/doastream

# The installed package is read-only to this user, so compiled code is cached elsewhere. It is compiled for the
# processor that runs it, and so at the first start and not here.
ENV NUMBA_CACHE_DIR=/var/cache/doastream \
    OPENBLAS_NUM_THREADS=1
USER 10001
ENTRYPOINT ["doastream"]
CMD ["serve", "--state-dir", "/var/lib/doastream"]
