version: v2
modules:
  - path: protos
lint:
  use:
    - STANDARD
  except:
    # Calls share a few signed and framed message types.
    - RPC_REQUEST_RESPONSE_UNIQUE
    - RPC_REQUEST_STANDARD_NAME
    - RPC_RESPONSE_STANDARD_NAME
