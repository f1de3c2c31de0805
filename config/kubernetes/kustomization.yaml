# Two replicas that serve and one that trains. They need the secret that docs/operations.md describes.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [serve.yaml, train.yaml]
images:
  # Name the image that you built from the Dockerfile and pushed.
  - { name: tastemaker, newName: tastemaker, newTag: 0.1.0 }
patches:
  - { path: pod.yaml, target: { kind: Deployment } }
