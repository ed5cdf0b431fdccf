/* Generated from crates/ffi/src. docs/guide/c.md gives the rules that every function follows. */

#ifndef KEMWARD_H
#define KEMWARD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// How a call ended. Later releases may add values.
typedef enum KemwardStatus {
  // It worked.
  KEMWARD_STATUS_OK = 0,
  // An argument is null or out of range, or the call does not fit the connection's state.
  KEMWARD_STATUS_INVALID_ARGUMENT = 1,
  // This build has no algorithm of that name.
  KEMWARD_STATUS_UNSUPPORTED = 2,
  // A key or certificate is malformed, or of the wrong kind.
  KEMWARD_STATUS_INVALID_KEY = 3,
  // A ciphertext or an envelope does not open.
  KEMWARD_STATUS_INVALID_CIPHERTEXT = 4,
  // A signature is not valid.
  KEMWARD_STATUS_BAD_SIGNATURE = 5,
  // An output is too small. Its `len` is now the size that it needs.
  KEMWARD_STATUS_TOO_SMALL = 6,
  // The connection has failed. Send its remaining output, which tells the peer.
  KEMWARD_STATUS_TLS = 7,
  // A fault in the library.
  KEMWARD_STATUS_INTERNAL = 8,
} KemwardStatus;

// What `kemward_connection_receive` found.
typedef enum KemwardEvent {
  // The rest of the input is less than a record.
  KEMWARD_EVENT_NEED_INPUT = 0,
  // Part of the input now holds data from the peer.
  KEMWARD_EVENT_DATA = 1,
  // The handshake is complete and passed policy.
  KEMWARD_EVENT_ESTABLISHED = 2,
  // The peer will send no more.
  KEMWARD_EVENT_CLOSED = 3,
  // Under `ask`: a ClientHello, or a server's request for a certificate, waits for an answer.
  KEMWARD_EVENT_OFFER = 4,
  // Under `ask`: the peer's chain waits for an answer.
  KEMWARD_EVENT_CHAIN = 5,
  // Under `max_early_data`: as `Data`, but sent as 0-RTT data. It must be safe to act on twice.
  KEMWARD_EVENT_EARLY_DATA = 6,
  // Under `defer_keys`: the handshake needs this side's private key, which `kemward_connection_accept` then uses.
  KEMWARD_EVENT_KEY = 7,
} KemwardEvent;

// One side of a TLS connection, for one thread at a time.
typedef struct KemwardConnection KemwardConnection;

// Trusted roots, CRLs, a server's ticket keys and a client's tickets. Threads may share it.
typedef struct KemwardContext KemwardContext;

// A certificate chain and its key. Threads may share it.
typedef struct KemwardCredential KemwardCredential;

// A private key. Threads may share it.
typedef struct KemwardKey KemwardKey;

// An algorithm's sizes in bytes. What it does not have is 0, and what varies is the largest for a key that we make.
typedef struct KemwardSizes {
  // The raw public key.
  size_t public_key;
  // A signature.
  size_t signature;
  // A ciphertext.
  size_t ciphertext;
  // The shared secret.
  size_t shared_secret;
} KemwardSizes;

// The caller's memory for a result. Wiping a secret from it is up to the caller.
typedef struct KemwardOutput {
  // Where to write.
  uint8_t *data;
  // How many bytes fit.
  size_t capacity;
  // Set to how many bytes the result has.
  size_t len;
} KemwardOutput;

// The result of `kemward_connection_receive`.
typedef struct KemwardReceived {
  // How much of the input was used.
  size_t consumed;
  // Where in the input the peer's data starts.
  size_t data_offset;
  // How long that data is.
  size_t data_len;
  // What was found.
  enum KemwardEvent event;
} KemwardReceived;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Whether this build runs on AWS-LC's FIPS module.
bool kemward_is_fips(void);

// Gives an algorithm's sizes, or says that this build does not have it.
enum KemwardStatus kemward_algorithm(const char *algorithm,
                                     struct KemwardSizes *sizes,
                                     struct KemwardOutput *error);

// Makes a secret, and the ciphertext that carries it to the holder of a raw public key.
enum KemwardStatus kemward_encapsulate(const char *algorithm,
                                       const uint8_t *public_key,
                                       size_t public_key_len,
                                       struct KemwardOutput *ciphertext,
                                       struct KemwardOutput *secret,
                                       struct KemwardOutput *error);

// Recovers a secret. For X25519 and X448, the ciphertext is the peer's raw public key.
enum KemwardStatus kemward_decapsulate(const struct KemwardKey *key,
                                       const uint8_t *ciphertext,
                                       size_t ciphertext_len,
                                       struct KemwardOutput *secret,
                                       struct KemwardOutput *error);

// Signs a message, under a context that may be empty.
enum KemwardStatus kemward_sign(const struct KemwardKey *key,
                                const uint8_t *message,
                                size_t message_len,
                                const uint8_t *context,
                                size_t context_len,
                                struct KemwardOutput *signature,
                                struct KemwardOutput *error);

// Checks a signature with a raw public key.
enum KemwardStatus kemward_verify(const char *algorithm,
                                  const uint8_t *public_key,
                                  size_t public_key_len,
                                  const uint8_t *message,
                                  size_t message_len,
                                  const uint8_t *context,
                                  size_t context_len,
                                  const uint8_t *signature,
                                  size_t signature_len,
                                  struct KemwardOutput *error);

// HKDF-Extract (RFC 5869), with the hash `SHA256`, `SHA384` or `SHA512`.
enum KemwardStatus kemward_hkdf_extract(const char *hash,
                                        const uint8_t *salt,
                                        size_t salt_len,
                                        const uint8_t *input,
                                        size_t input_len,
                                        struct KemwardOutput *key,
                                        struct KemwardOutput *error);

// HKDF-Expand, to the whole capacity of `output`.
enum KemwardStatus kemward_hkdf_expand(const char *hash,
                                       const uint8_t *key,
                                       size_t key_len,
                                       const uint8_t *info,
                                       size_t info_len,
                                       struct KemwardOutput *output,
                                       struct KemwardOutput *error);

// Makes a connection, to be given its options and then started.
enum KemwardStatus kemward_connection_new(const struct KemwardContext *context,
                                          struct KemwardConnection **connection,
                                          struct KemwardOutput *error);

// Wipes and frees a connection.
void kemward_connection_free(struct KemwardConnection *connection);

// Sets an option. docs/guide/c.md lists them.
enum KemwardStatus kemward_connection_set(struct KemwardConnection *connection,
                                          const char *option,
                                          const uint8_t *value,
                                          size_t value_len,
                                          struct KemwardOutput *error);

// Adds a credential to present.
enum KemwardStatus kemward_connection_add_credential(struct KemwardConnection *connection,
                                                     const struct KemwardCredential *credential,
                                                     struct KemwardOutput *error);

// Starts as a client, which puts its hello in the output.
enum KemwardStatus kemward_connection_connect(struct KemwardConnection *connection,
                                              struct KemwardOutput *error);

// Starts as a server.
enum KemwardStatus kemward_connection_listen(struct KemwardConnection *connection,
                                             struct KemwardOutput *error);

// Reads records up to the next event, decrypting in place. Call it again with the rest of the input, even if that is
// empty, until it needs more.
enum KemwardStatus kemward_connection_receive(struct KemwardConnection *connection,
                                              uint8_t *input,
                                              size_t input_len,
                                              struct KemwardReceived *received,
                                              struct KemwardOutput *error);

// Answers an offer with the options and credentials that are now set, or says that the caller has validated a chain,
// the name in it included, or uses the private key.
enum KemwardStatus kemward_connection_accept(struct KemwardConnection *connection,
                                             struct KemwardOutput *error);

// Turns a client, a chain or a key's use away, or answers a request for a certificate with none.
enum KemwardStatus kemward_connection_reject(struct KemwardConnection *connection,
                                             struct KemwardOutput *error);

// Encrypts data into the connection's output.
enum KemwardStatus kemward_connection_send(struct KemwardConnection *connection,
                                           const uint8_t *data,
                                           size_t data_len,
                                           struct KemwardOutput *error);

// As `kemward_connection_send`, and then takes all of the output into `wire`. If that does not fit, it takes none.
enum KemwardStatus kemward_connection_seal(struct KemwardConnection *connection,
                                           const uint8_t *data,
                                           size_t data_len,
                                           uint8_t *wire,
                                           size_t wire_capacity,
                                           size_t *wire_len,
                                           struct KemwardOutput *error);

// Fills `secret` with keying material that both sides can derive (RFC 8446, section 7.5), once the handshake is
// complete.
enum KemwardStatus kemward_connection_export(struct KemwardConnection *connection,
                                             const uint8_t *label,
                                             size_t label_len,
                                             const uint8_t *context,
                                             size_t context_len,
                                             uint8_t *secret,
                                             size_t secret_len,
                                             struct KemwardOutput *error);

// Changes this side's key, and asks the peer to change its own.
enum KemwardStatus kemward_connection_update_keys(struct KemwardConnection *connection,
                                                  struct KemwardOutput *error);

// Tells the peer that no more data comes.
enum KemwardStatus kemward_connection_close(struct KemwardConnection *connection,
                                            struct KemwardOutput *error);

// Takes as much as fits of what must be sent to the peer. Any other call may add to that, even one that fails.
enum KemwardStatus kemward_connection_output(struct KemwardConnection *connection,
                                             struct KemwardOutput *output,
                                             struct KemwardOutput *error);

// Gives a value, such as the protection `report`. docs/guide/c.md lists them.
enum KemwardStatus kemward_connection_get(struct KemwardConnection *connection,
                                          const char *what,
                                          struct KemwardOutput *value,
                                          struct KemwardOutput *error);

// Makes a context that trusts DER certificates, which follow one another. With none it trusts nothing.
enum KemwardStatus kemward_context_new(const uint8_t *roots,
                                       size_t roots_len,
                                       struct KemwardContext **context,
                                       struct KemwardOutput *error);

// Makes a context that trusts the certificates in a file.
enum KemwardStatus kemward_context_load(const char *roots_path,
                                        struct KemwardContext **context,
                                        struct KemwardOutput *error);

// Adds PEM or DER CRLs, for connections that are made from now on. Each replaces an earlier list for the same
// certificates. A peer whose certificate no list covers is then refused. A call that fails changes nothing.
enum KemwardStatus kemward_context_add_crls(const struct KemwardContext *context,
                                            const uint8_t *crls,
                                            size_t crls_len,
                                            struct KemwardOutput *error);

// As `kemward_context_add_crls`, from a file.
enum KemwardStatus kemward_context_load_crls(const struct KemwardContext *context,
                                             const char *crls_path,
                                             struct KemwardOutput *error);

// Frees a context. Its connections live on.
void kemward_context_free(struct KemwardContext *context);

// Pairs DER certificates, which follow one another, with the leaf's key. The key may be freed afterwards.
enum KemwardStatus kemward_credential_new(const uint8_t *chain,
                                          size_t chain_len,
                                          const struct KemwardKey *key,
                                          struct KemwardCredential **credential,
                                          struct KemwardOutput *error);

// Reads a chain and its key from files.
enum KemwardStatus kemward_credential_load(const char *chain_path,
                                           const char *key_path,
                                           struct KemwardCredential **credential,
                                           struct KemwardOutput *error);

// Frees a credential. Connections that were given it keep it.
void kemward_credential_free(struct KemwardCredential *credential);

// Wraps a 32-byte key into 1,193 bytes, for a raw X25519 key and a raw ML-KEM-768 key.
enum KemwardStatus kemward_wrap(const uint8_t *x25519,
                                size_t x25519_len,
                                const uint8_t *ml_kem,
                                size_t ml_kem_len,
                                const uint8_t *key,
                                size_t key_len,
                                struct KemwardOutput *envelope,
                                struct KemwardOutput *error);

// As `kemward_wrap`, for the HKEM key in a file.
enum KemwardStatus kemward_wrap_with_file(const char *path,
                                          const uint8_t *key,
                                          size_t key_len,
                                          struct KemwardOutput *envelope,
                                          struct KemwardOutput *error);

// Opens an envelope.
enum KemwardStatus kemward_unwrap(const struct KemwardKey *x25519,
                                  const struct KemwardKey *ml_kem,
                                  const uint8_t *envelope,
                                  size_t envelope_len,
                                  struct KemwardOutput *key,
                                  struct KemwardOutput *error);

// As `kemward_unwrap`, with the HKEM key in a file that has no passphrase.
enum KemwardStatus kemward_unwrap_with_file(const char *path,
                                            const uint8_t *envelope,
                                            size_t envelope_len,
                                            struct KemwardOutput *key,
                                            struct KemwardOutput *error);

// Makes a key. Unless null, `public_key` and `encoded` get what `kemward_key_get` gives under those names.
enum KemwardStatus kemward_key_generate(const char *algorithm,
                                        struct KemwardKey **key,
                                        struct KemwardOutput *public_key,
                                        struct KemwardOutput *encoded,
                                        struct KemwardOutput *error);

// Loads a private key: DER or GlaSSLess's form if `algorithm` is null, and else a KEM's raw key.
enum KemwardStatus kemward_key_load(const char *algorithm,
                                    const uint8_t *data,
                                    size_t len,
                                    struct KemwardKey **key,
                                    struct KemwardOutput *error);

// Gives a key's `algorithm`, its raw `public_key`, or the key itself: `encoded` (PKCS#8, or raw for a hybrid that has
// no OID), `raw` (KEMs only), or as PKCS#8 in the form `seed`, `expanded` or `both`.
enum KemwardStatus kemward_key_get(const struct KemwardKey *key,
                                   const char *what,
                                   struct KemwardOutput *value,
                                   struct KemwardOutput *error);

// Wipes and frees a key. Null is ignored.
void kemward_key_free(struct KemwardKey *key);

// Checks a public key, and gives its algorithm's name and the raw key, which the other functions take.
// It is a SubjectPublicKeyInfo or GlaSSLess's form if `algorithm` is null, and else raw.
enum KemwardStatus kemward_public_key_load(const char *algorithm,
                                           const uint8_t *data,
                                           size_t len,
                                           struct KemwardOutput *name,
                                           struct KemwardOutput *raw,
                                           struct KemwardOutput *error);

// Encodes a raw public key as a SubjectPublicKeyInfo. A hybrid that has no OID stays raw.
enum KemwardStatus kemward_public_key_encode(const char *algorithm,
                                             const uint8_t *raw,
                                             size_t raw_len,
                                             struct KemwardOutput *encoded,
                                             struct KemwardOutput *error);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* KEMWARD_H */
