# One team as a Job. A pod that is evicted or killed is replaced, and the next one takes up the team from the volume.
# For more teams, make a Job and a claim for each. Fill in the image and the repository, then:
#
#   triggerfish-team init research
#   kubectl create configmap audit-spec --from-file team.toml
#   kubectl create secret generic model-keys --from-literal ANTHROPIC_API_KEY="$ANTHROPIC_API_KEY"
#   kubectl apply -f kubernetes-job.yaml
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: audit-state
spec:
  accessModes: [ReadWriteOncePod]
  resources:
    requests:
      storage: 2Gi
---
apiVersion: batch/v1
kind: Job
metadata:
  name: audit
spec:
  backoffLimit: 4
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions:
          - { type: DisruptionTarget, status: "True" }
      # A bad spec, or a team that has ended: another pod would only print the same.
      - action: FailJob
        onExitCodes: { containerName: team, operator: In, values: [2, 3, 4, 6] }
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      # Time for the model calls in flight to finish and be stored.
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      initContainers:
        # The workspace is on the volume too, so that every pod sees the same files.
        - name: clone
          image: YOUR-REGISTRY/triggerfish-team:0.1.0
          workingDir: /state
          env:
            - { name: REPOSITORY, value: YOUR-REPOSITORY-URL }
          command: [sh, -ec]
          args:
            - test -d work || { rm -rf partial; git clone --depth 1 "$REPOSITORY" partial; mv partial work; }
          volumeMounts:
            - { name: state, mountPath: /state }
      containers:
        - name: team
          image: YOUR-REGISTRY/triggerfish-team:0.1.0
          workingDir: /state/work
          # SIGTERM reaches `run`, which pauses the team. `daemon stop` then waits to store the calls in flight.
          command: [tini, -g, --, sh, -c]
          args:
            - |
              trap : TERM
              status=0
              triggerfish-team run /spec/team.toml --key audit || status=$?
              triggerfish-team daemon stop
              exit $status
          envFrom:
            - secretRef: { name: model-keys }
          resources:
            requests: { cpu: 100m, memory: 128Mi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: state, mountPath: /state }
            # With subPath the spec's real path, which is part of the team, is the same in every pod.
            - { name: spec, mountPath: /spec/team.toml, subPath: team.toml }
      volumes:
        - name: state
          persistentVolumeClaim: { claimName: audit-state }
        - name: spec
          configMap: { name: audit-spec }
