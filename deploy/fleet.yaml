# Two arenas that are ready for players. It needs two secrets:
#   kubectl create secret tls arena-tls --cert chain.pem --key key.pem
#   kubectl create secret generic arena-tokens --from-literal public-key="$(arena keygen secret.key)"
apiVersion: agones.dev/v1
kind: Fleet
metadata:
  name: arena
spec:
  replicas: 2
  template:
    spec:
      ports:
        - name: game
          portPolicy: Dynamic
          protocol: UDP
          containerPort: 4433
      health:
        initialDelaySeconds: 10
        periodSeconds: 5
        failureThreshold: 3
      template:
        spec:
          terminationGracePeriodSeconds: 30
          containers:
            - name: arena
              image: retick-arena # Push it to your registry, and name it here.
              args:
                - --agones
                - --metrics=0.0.0.0:9100
                - --certificate=/tls/tls.crt
                - --key=/tls/tls.key
                - --token-key=$(TOKEN_KEY)
                # A token is for one match, so each server's has a name of its own.
                - --matches=$(SERVER_NAME)
              env:
                - name: SERVER_NAME
                  valueFrom:
                    fieldRef:
                      fieldPath: metadata.name
                - name: TOKEN_KEY
                  valueFrom:
                    secretKeyRef:
                      name: arena-tokens
                      key: public-key
              volumeMounts:
                - name: tls
                  mountPath: /tls
                  readOnly: true
              resources:
                requests:
                  cpu: 500m
                  memory: 128Mi
          volumes:
            - name: tls
              secret:
                secretName: arena-tls
