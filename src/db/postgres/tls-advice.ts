const UNKNOWN_ISSUER =
  /^(DEPTH_ZERO_SELF_SIGNED_CERT|SELF_SIGNED_CERT_IN_CHAIN|UNABLE_TO_(VERIFY_LEAF_SIGNATURE|GET_ISSUER_CERT(_LOCALLY)?)|CERT_(UNTRUSTED|SIGNATURE_FAILURE)|INVALID_CA)$/;

/** By the codes that Node's TLS gives its errors. The first that matches counts. */
const remedies: readonly (readonly [RegExp, string])[] = [
  [
    UNKNOWN_ISSUER,
    "Download your host's CA certificate, and name its file in the URL: sslmode=verify-full&sslrootcert=PATH. " +
      "If the host has none, sslmode=no-verify encrypts without checking who answers.",
  ],
  [
    /^(ERR_TLS_CERT_ALTNAME_INVALID|HOSTNAME_MISMATCH)$/,
    "Use a host name that the certificate lists. " +
      "To check only its CA, write uselibpqcompat=true&sslmode=verify-ca&sslrootcert=PATH in the URL.",
  ],
  [
    /^CERT_(HAS_EXPIRED|NOT_YET_VALID|REVOKED)$/,
    "Check this machine's clock, and whether the server's certificate or the sslrootcert file needs renewing.",
  ],
  [
    /^(ERR_OSSL_|ERR_SSL_.*ALERT_.*(CERTIFICATE|UNKNOWN_CA)|CERT_|INVALID_PURPOSE$|PATH_LENGTH_EXCEEDED$)/,
    "Check the files that sslrootcert, sslcert and sslkey name in the URL.",
  ],
];

/** The way out of a fault in the certificates, which waiting does not mend. Undefined for any other code. */
export function tlsAdvice(code: string): string | undefined {
  return remedies.find(([codes]) => codes.test(code))?.[1];
}
