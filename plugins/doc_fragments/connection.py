from __future__ import annotations


# Not kubernetes.core's fragment: Galaxy reads a collection without its dependencies, and would show no module's page.
class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  kubeconfig:
    description:
      - A kubeconfig's path, or its content as a dictionary. By default, the one that C(oc) uses.
      - Each connection option can also come from C(K8S_AUTH_) and its name in capitals, such as C(K8S_AUTH_HOST).
    type: raw
  context:
    description: The kubeconfig's context, if not its current one.
    type: str
  host:
    description: The API's URL. With a token, a password or a client certificate, no kubeconfig is read.
    type: str
  api_key:
    description: A bearer token.
    type: str
  username:
    description: The user for HTTP basic authentication, which OpenShift itself does not accept.
    type: str
  password:
    description: That user's password.
    type: str
  validate_certs:
    description: Whether to verify the API's certificate.
    type: bool
    aliases: [verify_ssl]
  ca_cert:
    description: The file with the authorities of the API's certificate.
    type: path
    aliases: [ssl_ca_cert]
  client_cert:
    description: The file with a client certificate.
    type: path
    aliases: [cert_file]
  client_key:
    description: The file with its key.
    type: path
    aliases: [key_file]
  proxy:
    description: The URL of an HTTP proxy.
    type: str
  no_proxy:
    description: Hosts, domains and networks to reach without the proxy, with commas between them.
    type: str
  proxy_headers:
    description: Headers for the proxy.
    type: dict
    suboptions:
      proxy_basic_auth:
        description: C(user:password), for the header C(Proxy-Authorization).
        type: str
      basic_auth:
        description: C(user:password), for the header C(Authorization).
        type: str
      user_agent:
        description: The header C(User-Agent).
        type: str
  persist_config:
    description: Whether to write a renewed token back to the kubeconfig.
    type: bool
  impersonate_user:
    description: The user to act as.
    type: str
  impersonate_groups:
    description: The groups to act as.
    type: list
    elements: str
"""
