# Servers that admit only players with a connect token. First:
#   kubectl create secret generic tickwire-keys --from-file=token.key
#
# The servers share their node's cores. For cores of their own, the node needs the static CPU manager and the pod must
# be Guaranteed. That takes limits on Agones' sidecar too, which only its installation can set:
#   helm upgrade agones agones/agones --namespace agones-system --reuse-values \
#     --set agones.image.sdk.cpuRequest=100m,agones.image.sdk.cpuLimit=100m \
#     --set agones.image.sdk.memoryRequest=64Mi,agones.image.sdk.memoryLimit=64Mi
apiVersion: agones.dev/v1
kind: Fleet
metadata:
  name: tickwire
spec:
  replicas: 2
  template:
    spec:
      ports:
        - name: game
          portPolicy: Dynamic
          containerPort: 7777
          protocol: UDP
      health:
        initialDelaySeconds: 10
        periodSeconds: 5
        failureThreshold: 3
      counters:
        players:
          count: 0
          capacity: 5000
      template:
        spec:
          # Longer than drain_timeout.
          terminationGracePeriodSeconds: 20
          securityContext:
            fsGroup: 65532
          containers:
            - name: tickwire
              image: tickwire:0.2.0
              args:
                - serve
                - --agones
                - --app=world
                - --max-connections=5000
                - --metrics=0.0.0.0:9100
                - --token-key=/keys/token.key
              ports:
                - name: metrics
                  containerPort: 9100
              resources:
                requests: {cpu: "2", memory: 256Mi}
                limits: {cpu: "2", memory: 256Mi}
              volumeMounts:
                - name: keys
                  mountPath: /keys
                  readOnly: true
          volumes:
            - name: keys
              secret:
                secretName: tickwire-keys
                defaultMode: 288
