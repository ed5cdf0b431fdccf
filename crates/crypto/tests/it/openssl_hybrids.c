/* OpenSSL's hybrid KEMs have no file format, so its command cannot reach them.
 * Usage: openssl_hybrids generate|encapsulate|decapsulate|receive NAME, on files in the working folder.
 * `receive` prints a new public key, and then decapsulates its standard input. */
#include <openssl/err.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct {
    unsigned char bytes[4096];
    size_t len;
} Buffer;

static void must(int succeeded) {
    if (succeeded <= 0) {
        ERR_print_errors_fp(stderr);
        exit(1);
    }
}

static void load(const char *name, Buffer *buffer) {
    FILE *file = fopen(name, "rb");
    must(file != NULL);
    buffer->len = fread(buffer->bytes, 1, sizeof buffer->bytes, file);
    fclose(file);
}

static void save(const char *name, const Buffer *buffer) {
    FILE *file = fopen(name, "wb");
    must(file != NULL && fwrite(buffer->bytes, 1, buffer->len, file) == buffer->len && fclose(file) == 0);
}

static void decapsulate(EVP_PKEY *pair, const Buffer *ciphertext, Buffer *secret) {
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_pkey(NULL, pair, NULL);
    must(EVP_PKEY_decapsulate_init(context, NULL));
    must(EVP_PKEY_decapsulate(context, secret->bytes, &secret->len, ciphertext->bytes, ciphertext->len));
}

int main(int argc, char **argv) {
    Buffer key = {.len = sizeof key.bytes}, ciphertext = key, secret = key;
    EVP_PKEY *pair;
    EVP_PKEY_CTX *context;
    must(argc == 3);
    switch (argv[1][0]) {
    case 'g':
        must((pair = EVP_PKEY_Q_keygen(NULL, NULL, argv[2])) != NULL);
        must(EVP_PKEY_get_raw_public_key(pair, key.bytes, &key.len));
        must(EVP_PKEY_get_raw_private_key(pair, secret.bytes, &secret.len));
        save("public", &key);
        save("private", &secret);
        return 0;
    case 'r':
        must((pair = EVP_PKEY_Q_keygen(NULL, NULL, argv[2])) != NULL);
        must(EVP_PKEY_get_octet_string_param(pair, "encoded-pub-key", key.bytes, key.len, &key.len));
        must(fwrite(key.bytes, 1, key.len, stdout) == key.len && fclose(stdout) == 0);
        ciphertext.len = fread(ciphertext.bytes, 1, ciphertext.len, stdin);
        decapsulate(pair, &ciphertext, &secret);
        break;
    case 'e':
        load("public", &key);
        must((pair = EVP_PKEY_new_raw_public_key_ex(NULL, argv[2], NULL, key.bytes, key.len)) != NULL);
        context = EVP_PKEY_CTX_new_from_pkey(NULL, pair, NULL);
        must(EVP_PKEY_encapsulate_init(context, NULL));
        must(EVP_PKEY_encapsulate(context, ciphertext.bytes, &ciphertext.len, secret.bytes, &secret.len));
        save("ciphertext", &ciphertext);
        break;
    default:
        load("private", &key);
        load("ciphertext", &ciphertext);
        must((pair = EVP_PKEY_new_raw_private_key_ex(NULL, argv[2], NULL, key.bytes, key.len)) != NULL);
        decapsulate(pair, &ciphertext, &secret);
    }
    save("secret", &secret);
    return 0;
}
