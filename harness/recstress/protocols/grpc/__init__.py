"""Protobuf over gRPC, as a scenario describes it."""
