# Four generators that split one test. Set the address below, and give them the server's keys:
#   kubectl create secret generic tickwire-load --from-file=token.key --from-literal=server-key=PUBLIC_KEY
# Afterwards, also if a generator has failed:
#   for pod in $(kubectl get pods -l job-name=tickwire-load -o name); do
#     kubectl logs "$pod" > "${pod#pod/}.json"
#   done
#   tickwire report tickwire-load-*.json --report load.html
apiVersion: batch/v1
kind: Job
metadata:
  name: tickwire-load
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  # A generator that fails, or misses a threshold, is not run again and stops no other. This needs Kubernetes 1.29.
  backoffLimitPerIndex: 0
  template:
    spec:
      restartPolicy: Never
      securityContext:
        fsGroup: 65532
      volumes:
        - name: keys
          secret: {secretName: tickwire-load, defaultMode: 0440}
      containers:
        - name: load
          image: tickwire:0.2.0
          env:
            - name: INDEX
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
            - name: SERVER_KEY
              valueFrom:
                secretKeyRef: {name: tickwire-load, key: server-key}
          # Progress would go to the same log as the results, and the kubelet cuts a long log.
          args:
            - load
            - 192.0.2.1:7777
            - --scenario=tick
            - --clients=4000
            - --duration=2m
            - --generators=4
            - --index=$(INDEX)
            - --token-key=/run/secrets/tickwire/token.key
            - --server-key=$(SERVER_KEY)
            - --json
            - --quiet
          volumeMounts:
            - {name: keys, mountPath: /run/secrets/tickwire, readOnly: true}
          resources:
            requests: {cpu: "2", memory: 256Mi}
            limits: {cpu: "2", memory: 256Mi}
