"""The routes from a job to an estimate. Each is a `Method`, and `routes` says in which order they are tried."""
