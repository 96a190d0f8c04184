"""The Open Recommendation Platform's protocol."""
