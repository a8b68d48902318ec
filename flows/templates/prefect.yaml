# For a Prefect work pool whose workers see this folder. In the folder:
#   prefect work-pool create echolake --type process
#   prefect --no-prompt deploy --all
#   prefect worker start --pool echolake
deployments:
  - name: DEPLOYMENT
    entrypoint: echolake.flows.scheduled:refresh
    parameters:
      study: .
      push: false  # true sends each version to the DVC and git remotes
      settle: 30
    schedules:
      - cron: "0 2 * * *"
    concurrency_limit: 1
    work_pool:
      name: echolake
