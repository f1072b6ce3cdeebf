"""protobuf has no checks. It is known for what it does to the packages that use it."""
