# Two departments, each with a queue for batch work. Try: muster import -f yunikorn.yaml
partitions:
- name: default
  placementrules:
  - name: provided
  queues:
  - name: root
    submitacl: "*"
    queues:
    - name: Research
      maxapplications: 20
      properties: {application.sort.policy: fair}
      resources:
        guaranteed: {vcore: 4, memory: 16G}
        max: {vcore: 6, memory: 64Gi}
      limits:
      - {limit: the lead, users: [ada], maxresources: {vcore: 5}}
      - {limit: everyone else, users: ["*"], maxresources: {vcore: 3}}
      queues:
      - name: batch
        resources:
          guaranteed: {vcore: 4}
      - name: Note_Books
        resources:
          max: {vcore: 1500m}
    - name: finance
      queues:
      - name: batch
        maxapplications: 8
        properties: {preemption.delay: 10s}
