# One run under the dask operator, which makes the cluster and removes it when the run succeeds.
# Set the image and the job's arguments, and make two Secrets first: see docs/kubernetes.md.
apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata:
  name: topics
spec:
  job:
    spec:
      # The operator never retries a job, so the kubelet does. Each try resumes.
      restartPolicy: OnFailure
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: &user
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      volumes: &volumes
        - {name: tmp, emptyDir: {}}
        - {name: tls, secret: {secretName: topics-tls, defaultMode: 288}}  # r--r-----
      containers:
        - name: job
          image: &image dcosim:0.3.0
          command: [dcosim]
          args:
            - cocluster
            - s3://bucket/texts/*.jsonl
            - --out=s3://bucket/topics
            - --seed=0
            - --scheduler=$(DASK_SCHEDULER_ADDRESS)
            - --memory-limit=$(MEMORY_LIMIT)
            - --worker-timeout=600
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {memory: 4Gi}
          securityContext: &confined
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: &mounts
            - {name: tmp, mountPath: /tmp}
            - {name: tls, mountPath: /tls, readOnly: true}
          envFrom: &credentials
            - secretRef: {name: s3}
          env:
            # Left to itself, the operator gives a tcp:// address.
            - &address {name: DASK_SCHEDULER_ADDRESS, value: "tls://topics-scheduler:8786"}
            - &memory {name: MEMORY_LIMIT, valueFrom: {resourceFieldRef: {resource: limits.memory}}}
            - &encrypt {name: DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION, value: "True"}
            - &authority {name: DASK_DISTRIBUTED__COMM__TLS__CA_FILE, value: /tls/ca.crt}
            - &no-metadata {name: AWS_EC2_METADATA_DISABLED, value: "true"}
            - {name: DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT, value: /tls/tls.crt}
            - {name: DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY, value: /tls/tls.key}
            - {name: DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT, value: 120s}
  cluster:
    spec:
      worker:
        replicas: 4
        spec:
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext: *user
          volumes: *volumes
          containers:
            - name: worker
              image: *image
              command: [dask, worker]
              args:
                - $(DASK_SCHEDULER_ADDRESS)
                - --name=$(DASK_WORKER_NAME)
                - --nthreads=2
                - --memory-limit=$(MEMORY_LIMIT)
                - --no-nanny
                - --no-dashboard
                - --dashboard-address=127.0.0.1:0
              resources:
                requests: {cpu: "2", memory: 4Gi}
                limits: {memory: 4Gi}
              securityContext: *confined
              volumeMounts: *mounts
              envFrom: *credentials
              env:
                - *address
                - *memory
                - *encrypt
                - *authority
                - *no-metadata
                - {name: DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT, value: /tls/tls.crt}
                - {name: DASK_DISTRIBUTED__COMM__TLS__WORKER__KEY, value: /tls/tls.key}
      scheduler:
        spec:
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext: *user
          volumes: *volumes
          containers:
            - name: scheduler
              image: *image
              command: [dask, scheduler]
              args:
                - --protocol=tls
                - --host=$(POD_IP)
                - --port=8786
                - --no-dashboard
                - --dashboard-address=127.0.0.1:0
              ports:
                - {name: tcp-comm, containerPort: 8786, protocol: TCP}
              resources:
                requests: {cpu: "1", memory: 2Gi}
                limits: {memory: 2Gi}
              securityContext: *confined
              volumeMounts: *mounts
              env:
                - *encrypt
                - *authority
                - {name: DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__CERT, value: /tls/tls.crt}
                - {name: DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__KEY, value: /tls/tls.key}
                - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
        service:
          type: ClusterIP
          selector: {dask.org/cluster-name: topics, dask.org/component: scheduler}
          ports:
            - {name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: topics
spec:
  podSelector: &own
    matchLabels: {dask.org/cluster-name: topics}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: [{podSelector: *own}]
  egress:
    - to: [{podSelector: *own}]
    # DNS, and the object store.
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}, {port: 443, protocol: TCP}]
