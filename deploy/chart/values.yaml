# The image that you built from deploy/Dockerfile and pushed. Required.
image: ""
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# A Secret with ca.crt, tls.crt and tls.key. The default is RELEASE-tls, which install.sh makes.
tlsSecret: ""

# Where inputs and results are. Give s3.secret, claim, or both.
storage:
  s3:
    # A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
    secret: ""
    # For a store other than Amazon's.
    endpoint: ""
    region: ""
    # A Secret with ca.crt, if a private authority signed the endpoint's certificate.
    caSecret: ""
  # A ReadWriteMany PersistentVolumeClaim, which the workers and the job see at /data.
  claim: ""
  # A path or URL for passing data. The default is inside the job's --out.
  scratch: ""

# A volume that holds a sentence model, such as {persistentVolumeClaim: {claimName: NAME, readOnly: true}}.
# The workers and the job see it at /model, so give the job --encoder=/model.
modelVolume: {}

# Each `memory` is the container's request and limit, and the limit that dask or dcosim is told.
scheduler:
  port: 8786
  cpu: 1
  memory: 2Gi

workers:
  replicas: 4
  # Also the request for CPUs.
  threads: 2
  memory: 4Gi

job:
  # What follows `dcosim`, such as [cocluster, "s3://bucket/*.jsonl", --out, s3://bucket/topics].
  # With none, there is no Job.
  args: []
  cpu: 1
  memory: 4Gi
  # Each retry resumes. Evictions are not counted.
  retries: 4
  # Seconds to wait for workers, which may be waiting for nodes.
  workerTimeout: 600

# More egress rules for the NetworkPolicy, which allows only DNS and the port of the object store.
extraEgress: []

nodeSelector: {}
tolerations: []
