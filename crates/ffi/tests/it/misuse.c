/* Calls that a careless program makes. Each must end in a status. */
#include <assert.h>
#include <string.h>

#include "kemward.h"

int main(void) {
    uint8_t bytes[64] = {0}, message[200];
    KemwardOutput small = {bytes, 8, 0}, nowhere = {NULL, 4096, 0}, error = {message, sizeof message, 0};
    KemwardKey *key = NULL;
    KemwardContext *context;
    KemwardConnection *connection;
    KemwardReceived received = {0};

    assert(kemward_key_generate(NULL, &key, NULL, NULL, NULL) == KEMWARD_STATUS_INVALID_ARGUMENT);
    assert(kemward_key_generate("ML-KEM-768", NULL, NULL, NULL, NULL) == KEMWARD_STATUS_INVALID_ARGUMENT);
    assert(kemward_key_generate("Kyber", &key, NULL, NULL, &error) == KEMWARD_STATUS_UNSUPPORTED);
    assert(strstr((const char *)message, "Kyber"));
    assert(kemward_key_generate("ML-KEM-768", &key, &small, NULL, NULL) == KEMWARD_STATUS_TOO_SMALL);
    assert(small.len == 1184 && bytes[0] == 0 && !key);
    assert(kemward_key_generate("ML-KEM-768", &key, &nowhere, NULL, NULL) == KEMWARD_STATUS_TOO_SMALL);
    assert(kemward_key_load(NULL, NULL, 5, &key, NULL) == KEMWARD_STATUS_INVALID_ARGUMENT);
    assert(kemward_key_load(NULL, bytes, SIZE_MAX, &key, NULL) == KEMWARD_STATUS_INVALID_ARGUMENT);
    assert(kemward_key_load(NULL, bytes, sizeof bytes, &key, NULL) == KEMWARD_STATUS_INVALID_KEY);

    assert(kemward_key_generate("ML-KEM-768", &key, NULL, NULL, NULL) == KEMWARD_STATUS_OK);
    assert(kemward_decapsulate(key, message, 9, &small, NULL) == KEMWARD_STATUS_INVALID_CIPHERTEXT);
    assert(kemward_sign(key, NULL, 0, NULL, 0, &small, NULL) == KEMWARD_STATUS_INVALID_KEY);
    kemward_key_free(key);
    kemward_key_free(NULL);

    assert(kemward_context_new(message, 3, &context, NULL) == KEMWARD_STATUS_INVALID_KEY);
    assert(kemward_context_new(NULL, 0, &context, NULL) == KEMWARD_STATUS_OK);
    assert(kemward_connection_new(context, &connection, NULL) == KEMWARD_STATUS_OK);
    kemward_context_free(context);
    assert(kemward_connection_send(connection, bytes, 1, NULL) == KEMWARD_STATUS_INVALID_ARGUMENT);
    assert(kemward_connection_accept(connection, NULL) == KEMWARD_STATUS_INVALID_ARGUMENT);
    assert(kemward_connection_listen(connection, NULL) == KEMWARD_STATUS_INVALID_ARGUMENT);
    assert(kemward_connection_set(connection, "alpn", (const uint8_t *)"\5h2", 3, NULL) != KEMWARD_STATUS_OK);
    assert(kemward_connection_set(connection, "server_name", (const uint8_t *)"a", 1, NULL) == KEMWARD_STATUS_OK);
    assert(kemward_connection_connect(connection, NULL) == KEMWARD_STATUS_OK);
    assert(kemward_connection_connect(connection, NULL) == KEMWARD_STATUS_INVALID_ARGUMENT);
    assert(kemward_connection_set(connection, "require", (const uint8_t *)"all", 3, NULL) != KEMWARD_STATUS_OK);
    assert(kemward_connection_receive(connection, bytes, sizeof bytes, &received, NULL) == KEMWARD_STATUS_TLS);
    kemward_connection_free(connection);
    return 0;
}
