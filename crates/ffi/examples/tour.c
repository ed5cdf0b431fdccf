/* A hybrid key exchange, a signature, and a TLS connection in memory. Usage: tour ROOTS CHAIN KEY */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kemward.h"

#define OUTPUT(name, size)                                                                                   \
    uint8_t name##_bytes[size];                                                                              \
    KemwardOutput name = {name##_bytes, size, 0}

static uint8_t message[512];
static KemwardOutput error = {message, sizeof message, 0};

static void check(KemwardStatus status) {
    if (status != KEMWARD_STATUS_OK) {
        fprintf(stderr, "tour: %s\n", (const char *)message);
        exit(1);
    }
}

static void exchange(void) {
    KemwardKey *key;
    OUTPUT(public_key, 1216);
    OUTPUT(ciphertext, 1120);
    OUTPUT(sent, 64);
    OUTPUT(received, 64);
    check(kemward_key_generate("X25519MLKEM768", &key, &public_key, NULL, &error));
    check(kemward_encapsulate("X25519MLKEM768", public_key.data, public_key.len, &ciphertext, &sent, &error));
    check(kemward_decapsulate(key, ciphertext.data, ciphertext.len, &received, &error));
    printf("%zu bytes of secret %s\n", sent.len, memcmp(sent.data, received.data, sent.len) ? "differ" : "agree");
    kemward_key_free(key);
}

static void sign(void) {
    static const uint8_t text[] = "a release";
    KemwardKey *key;
    OUTPUT(public_key, 1952);
    OUTPUT(signature, 3309);
    check(kemward_key_generate("ML-DSA-65", &key, &public_key, NULL, &error));
    check(kemward_sign(key, text, sizeof text, NULL, 0, &signature, &error));
    check(kemward_verify("ML-DSA-65", public_key.data, public_key.len, text, sizeof text, NULL, 0, signature.data,
                         signature.len, &error));
    printf("%zu bytes of signature verify\n", signature.len);
    kemward_key_free(key);
}

/* A real program has a socket here, and keeps what was not consumed until more arrives. */
static void deliver(KemwardConnection *from, KemwardConnection *to) {
    OUTPUT(wire, 65536);
    KemwardReceived received = {0};
    check(kemward_connection_output(from, &wire, &error));
    do {
        check(kemward_connection_receive(to, wire.data, wire.len, &received, &error));
        if (received.event == KEMWARD_EVENT_DATA) {
            printf("received: %.*s\n", (int)received.data_len, (const char *)wire.data + received.data_offset);
        }
        wire.data += received.consumed;
        wire.len -= received.consumed;
    } while (received.event != KEMWARD_EVENT_NEED_INPUT && received.event != KEMWARD_EVENT_CLOSED);
}

static void talk(const char *roots, const char *chain, const char *key) {
    KemwardContext *context;
    KemwardCredential *credential;
    KemwardConnection *client, *server;
    OUTPUT(report, 4096);
    check(kemward_context_load(roots, &context, &error));
    check(kemward_credential_load(chain, key, &credential, &error));

    check(kemward_connection_new(context, &server, &error));
    check(kemward_connection_add_credential(server, credential, &error));
    check(kemward_connection_listen(server, &error));
    check(kemward_connection_new(context, &client, &error));
    check(kemward_connection_set(client, "server_name", (const uint8_t *)"localhost", 9, &error));
    check(kemward_connection_connect(client, &error));

    deliver(client, server);
    deliver(server, client);
    check(kemward_connection_send(client, (const uint8_t *)"hello", 5, &error));
    deliver(client, server);
    check(kemward_connection_get(client, "report", &report, &error));
    printf("%.*s\n", (int)report.len, (const char *)report.data);

    kemward_connection_free(client);
    kemward_connection_free(server);
    kemward_credential_free(credential);
    kemward_context_free(context);
}

int main(int argc, char **argv) {
    if (argc != 4) {
        fputs("usage: tour ROOTS CHAIN KEY\n", stderr);
        return 2;
    }
    exchange();
    sign();
    talk(argv[1], argv[2], argv[3]);
    return 0;
}
