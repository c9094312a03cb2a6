"""What runs attempts: as processes, as Docker containers or as Kubernetes pods."""
