# Pairs of ingest and worker, one pod each, and one API that follows them all. docs/operations.md says how to build
# the image and make the two secrets. For another pair, raise `replicas` and add its --follow to the API.
apiVersion: v1
kind: ConfigMap
metadata:
  name: doastream
data:
  doastream.toml: |
    keys = "/etc/doastream-keys"

    # [streams.roof]
    # spacing_m = 0.0428
---
# Headless, so that each pair has its own name: pair-0.doastream-pairs, pair-1.doastream-pairs.
apiVersion: v1
kind: Service
metadata:
  name: doastream-pairs
spec:
  clusterIP: None
  publishNotReadyAddresses: true # The API reports on a pair that is warming up, too.
  selector: { app: doastream-pair }
  ports:
    - { name: ingest, port: 5555 }
    - { name: publish, port: 5556 }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: pair
spec:
  serviceName: doastream-pairs
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app: doastream-pair }
  template:
    metadata:
      labels: { app: doastream-pair }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001 }
      containers:
        - name: ingest
          image: doastream:0.1.0
          args: [ingest, --ingest, "tcp://0.0.0.0:5555"]
          env: &pair-environment
            - { name: DOASTREAM_CONFIG, value: /etc/doastream/doastream.toml }
            - { name: DOASTREAM_LINK, value: "tcp://0.0.0.0:5560" }
          ports:
            - { name: ingest, containerPort: 5555 }
          # No liveness probe: a process that hangs ends itself, and is restarted like any that crashed.
          readinessProbe:
            exec: { command: [doastream, ingest, --check] }
            periodSeconds: 15
            timeoutSeconds: 10
          resources:
            requests: { cpu: "1", memory: 512Mi }
          securityContext: &confined
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts: &pair-mounts
            - { name: config, mountPath: /etc/doastream }
            - { name: keys, mountPath: /etc/doastream-keys }
            - { name: scratch, mountPath: /tmp }
            - { name: data, mountPath: /var/lib/doastream, subPath: state }
            - { name: data, mountPath: /var/cache/doastream, subPath: compiled }
        - name: worker
          image: doastream:0.1.0
          args: [worker, --publish, "tcp://0.0.0.0:5556", --state-dir, /var/lib/doastream]
          env: *pair-environment
          ports:
            - { name: publish, containerPort: 5556 }
          readinessProbe:
            exec: { command: [doastream, worker, --check] }
            periodSeconds: 15
            timeoutSeconds: 10
          resources:
            requests: { cpu: "1", memory: 1Gi }
          securityContext: *confined
          volumeMounts: *pair-mounts
      volumes:
        - name: config
          configMap: { name: doastream }
        - name: keys
          projected:
            sources:
              - secret:
                  name: doastream-keys
                  items:
                    - { key: service.key_secret, path: service.key_secret }
                    - { key: client.key, path: clients/client.key }
        - name: scratch
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 1Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: doastream-api
spec:
  selector: { app: doastream-api }
  ports:
    - { name: http, port: 8000 }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: doastream-api
spec:
  replicas: 1
  selector:
    matchLabels: { app: doastream-api }
  template:
    metadata:
      labels: { app: doastream-api }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001 }
      containers:
        - name: api
          image: doastream:0.1.0
          args:
            - api
            - --http=0.0.0.0:8000
            - --keys=/etc/doastream-keys
            - --follow=tcp://pair-0.doastream-pairs:5560
            - --follow=tcp://pair-1.doastream-pairs:5560
          env:
            - name: DOASTREAM_TOKEN
              valueFrom:
                secretKeyRef: { name: doastream-token, key: token }
          ports:
            - { name: http, containerPort: 8000 }
          # Not /readyz: when one pair is down, the API must stay reachable to serve the others and to say so.
          readinessProbe:
            httpGet: { path: /healthz, port: http }
          resources:
            requests: { cpu: 200m, memory: 256Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: keys, mountPath: /etc/doastream-keys }
            - { name: scratch, mountPath: /tmp }
      volumes:
        - name: keys
          secret: { secretName: doastream-keys }
        - name: scratch
          emptyDir: {}
