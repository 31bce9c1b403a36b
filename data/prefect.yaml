# The deployments of twoclocks. `twoclocks up` applies this file. On your own server or Prefect Cloud:
#
#     prefect work-pool create twoclocks --type process
#     prefect deploy --all --no-prompt
#     prefect worker start --pool twoclocks --limit 1
name: twoclocks

# The flows are part of the installed package, so a worker pulls nothing.
# For your own scorers and functions, pull the repository that holds them:
#
# pull:
#   - prefect.deployments.steps.git_clone:
#       repository: https://github.com/YOU/YOUR-EVALS.git
#       branch: main
pull: []

definitions:
  work_pool: &pool
    name: twoclocks
    job_variables:
      env:
        PREFECT_FLOWS_HEARTBEAT_FREQUENCY: "30"
        PREFECT_RESULTS_DEFAULT_SERIALIZER: json

deployments:
  - name: sweep
    entrypoint: twoclocks.flows.sweep.sweep
    work_pool: *pool
    tags: [twoclocks]
    parameters: {name: demo}
    # To run a copy of a submitted sweep each night, under a name with the date:
    #
    # schedules:
    #   - slug: nightly-sums
    #     cron: "0 2 * * *"
    #     parameters: {name: sums, new_name: "sums-{date}"}

  - name: resume
    entrypoint: twoclocks.flows.resume.resume
    work_pool: *pool
    tags: [twoclocks, housekeeping]
    schedules:
      - {slug: often, cron: "*/10 * * * *", active: true}

  - name: probe
    entrypoint: twoclocks.flows.probe.probe
    work_pool: *pool
    tags: [twoclocks]
    schedules:
      - {slug: nightly, cron: "0 3 * * *", timezone: UTC, active: true}

  - name: triage
    entrypoint: twoclocks.flows.triage.triage
    work_pool: *pool
    tags: [twoclocks]

  - name: patch
    entrypoint: twoclocks.flows.patch.patch
    work_pool: *pool
    tags: [twoclocks]

  - name: drill
    entrypoint: twoclocks.flows.drill.drill
    work_pool: *pool
    tags: [twoclocks]
    parameters: {name: demo, limit: 20}
