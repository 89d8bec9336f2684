"""From a profiler's output to ranked kernels, each with a bottleneck, an action and a reference.

files -> `load` (`tables`, `rocpd`, `results_json`, `analysis_database`) -> `kernels` -> `metrics` -> `tree`
-> `analysis` (`collect`, `caveats`, `thread_trace`) -> `report`
"""
