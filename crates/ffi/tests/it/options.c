/* Each option takes effect, or is refused. It runs in a folder with a CA, three chains and two CRLs. */
#include <assert.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "kemward.h"

#define OK(call) assert((call) == KEMWARD_STATUS_OK)
#define FAILS(call, cause) assert((call) != KEMWARD_STATUS_OK && strstr((const char *)message, cause))
#define OPTIONS(...) ((const char *[]){__VA_ARGS__, NULL})
#define NONE ((const char *[]){NULL})

static uint8_t message[512];
static KemwardOutput error = {message, sizeof message, 0};
static KemwardConnection *client, *server;

/* What the latest handshake showed. */
static struct {
    uint8_t first_flight[8192];
    size_t first_flight_len, early_data_len, longest_record, keys_used;
} seen;
static bool withholds_keys;

static KemwardContext *new_context(void) {
    KemwardContext *context;
    OK(kemward_context_load("ca/root.pem", &context, &error));
    return context;
}

/* `options` are names and values in turn. */
static void prepare(KemwardConnection **made, KemwardContext *context, const char *name, const char **options) {
    kemward_connection_free(*made);
    OK(kemward_connection_new(context, made, &error));
    if (name) {
        char chain[32], key[32];
        KemwardCredential *credential;
        snprintf(chain, sizeof chain, "%s.pem", name);
        snprintf(key, sizeof key, "%s.key", name);
        OK(kemward_credential_load(chain, key, &credential, &error));
        OK(kemward_connection_add_credential(*made, credential, &error));
        kemward_credential_free(credential);
    }
    for (; *options; options += 2) {
        OK(kemward_connection_set(*made, options[0], (const uint8_t *)options[1], strlen(options[1]), &error));
    }
}

static KemwardStatus start_server(KemwardContext *context, const char **options) {
    prepare(&server, context, "server", options);
    return kemward_connection_listen(server, &error);
}

static KemwardStatus start_client(KemwardContext *context, const char *name, const char **options) {
    prepare(&client, context, name, options);
    OK(kemward_connection_set(client, "server_name", (const uint8_t *)"localhost", 9, &error));
    return kemward_connection_connect(client, &error);
}

static KemwardStatus feed(KemwardConnection *to, uint8_t *wire, size_t len) {
    KemwardReceived received = {0};
    do {
        KemwardStatus status = kemward_connection_receive(to, wire, len, &received, &error);
        if (status == KEMWARD_STATUS_OK && received.event == KEMWARD_EVENT_KEY) {
            seen.keys_used++;
            status = withholds_keys ? kemward_connection_reject(to, &error) : kemward_connection_accept(to, &error);
        }
        if (status != KEMWARD_STATUS_OK) {
            return status;
        }
        if (received.event == KEMWARD_EVENT_EARLY_DATA) {
            assert(!memcmp(wire + received.data_offset, "GET /index", received.data_len));
            seen.early_data_len += received.data_len;
        }
        wire += received.consumed;
        len -= received.consumed;
    } while (received.event != KEMWARD_EVENT_NEED_INPUT);
    return KEMWARD_STATUS_OK;
}

static KemwardStatus shake(void) {
    static uint8_t bytes[1 << 17];
    KemwardStatus status = KEMWARD_STATUS_OK;
    memset(&seen, 0, sizeof seen);
    for (int flight = 0; flight < 6 && status == KEMWARD_STATUS_OK; flight++) {
        KemwardOutput wire = {bytes, sizeof bytes, 0};
        OK(kemward_connection_output(flight % 2 ? server : client, &wire, &error));
        if (flight == 0) {
            assert(wire.len <= sizeof seen.first_flight);
            memcpy(seen.first_flight, bytes, seen.first_flight_len = wire.len);
        }
        for (size_t at = 0, len; at < wire.len; at += len) {
            len = 5 + (size_t)(bytes[at + 3] << 8 | bytes[at + 4]);
            seen.longest_record = len > seen.longest_record ? len : seen.longest_record;
        }
        status = feed(flight % 2 ? client : server, bytes, wire.len);
    }
    return status;
}

static bool has(KemwardConnection *connection, const char *what, const char *part) {
    uint8_t bytes[4096] = {0};
    KemwardOutput value = {bytes, sizeof bytes - 1, 0};
    OK(kemward_connection_get(connection, what, &value, &error));
    return strstr((const char *)bytes, part);
}

static KemwardStatus visit(KemwardContext *servers, const char **options, KemwardContext *clients, const char *name) {
    OK(start_server(servers, options));
    OK(start_client(clients, name, NONE));
    return shake();
}

static void crls(void) {
    const char **mutual = OPTIONS("client_certificate", "require");
    KemwardContext *servers = new_context(), *old = new_context(), *app = new_context();
    OK(visit(servers, mutual, old, "old"));
    OK(kemward_context_load_crls(servers, "old.crl", &error));
    /* This client holds a ticket from before. */
    FAILS(visit(servers, mutual, old, "old"), "revoked");
    OK(visit(servers, mutual, app, "app"));
    FAILS(kemward_context_add_crls(servers, NULL, 0, &error), "CRL");
    FAILS(kemward_context_load_crls(servers, "app.pem", &error), "CRL");
    FAILS(visit(servers, mutual, old, "old"), "revoked");

    static uint8_t list[1 << 16];
    FILE *file = fopen("server.crl", "rb");
    assert(file);
    OK(kemward_context_load_crls(app, "old.crl", &error));
    OK(kemward_context_add_crls(app, list, fread(list, 1, sizeof list, file), &error));
    fclose(file);
    FAILS(kemward_context_load_crls(app, "old.crl", &error), "later CRL");
    FAILS(visit(servers, mutual, app, "app"), "revoked");

    FAILS(start_server(servers, OPTIONS("ask", "true")), "CRL would have no effect");
    FAILS(start_client(app, NULL, OPTIONS("ask", "true")), "CRL would have no effect");
    kemward_context_free(servers);
    kemward_context_free(old);
    kemward_context_free(app);
}

static void allow(KemwardContext *context) {
    const char **listed = OPTIONS("client_certificate", "prefer", "allow", "app.*", "allow", "db.example");
    OK(visit(context, listed, context, "app"));
    OK(visit(context, OPTIONS("client_certificate", "prefer"), context, "old"));
    assert(visit(context, listed, context, "old") == KEMWARD_STATUS_TLS);
    assert(visit(context, listed, context, NULL) == KEMWARD_STATUS_TLS);
    FAILS(start_server(context, OPTIONS("allow", "app.example")), "needs roots");
    FAILS(start_server(context, OPTIONS("client_certificate", "require", "allow", "")), "no name");
    FAILS(start_client(context, NULL, OPTIONS("allow", "localhost")), "at a client");
}

static void profile(KemwardContext *context) {
    OK(start_server(context, OPTIONS("profile", "cnsa2")));
    OK(start_client(context, NULL, OPTIONS("profile", "cnsa2")));
    OK(shake());
    assert(has(client, "report", "\"MLKEM1024\""));
    OK(start_server(context, OPTIONS("profile", "cnsa2")));
    OK(start_client(context, NULL, OPTIONS("groups", "X25519MLKEM768")));
    assert(shake() == KEMWARD_STATUS_TLS);
    FAILS(start_server(context, OPTIONS("profile", "cnsa2", "max_early_data", "9")), "forbids");
    FAILS(start_client(context, NULL, OPTIONS("profile", "cnsa2", "early_data", "GET")), "forbids");
    FAILS(start_client(context, NULL, OPTIONS("profile", "cnsa2", "ask", "true")), "no effect");
    FAILS(kemward_connection_set(client, "profile", (const uint8_t *)"cnsa", 4, &error), "cnsa2");
}

static void early_data(KemwardContext *context) {
    const char **takes = OPTIONS("max_early_data", "5");
    for (size_t round = 0; round < 2; round++) {
        OK(start_server(context, takes));
        OK(start_client(context, NULL, OPTIONS("early_data", "GET /index")));
        FAILS(kemward_connection_get(client, "early_data_accepted", &(KemwardOutput){0}, &error), "handshake");
        OK(shake());
        assert(seen.early_data_len == 5 * round && has(client, "early_data_accepted", round ? "5" : "0"));
    }
    /* The same flight again gets no data in. */
    OK(start_server(context, takes));
    OK(feed(server, seen.first_flight, seen.first_flight_len));
    assert(seen.early_data_len == 5);

    OK(start_server(context, NONE));
    OK(start_client(context, NULL, OPTIONS("early_data", "GET /index")));
    OK(shake());
    assert(seen.early_data_len == 0 && has(client, "early_data_accepted", "0"));
    FAILS(start_server(context, OPTIONS("max_early_data", "2000000")), "1 MiB");
    FAILS(start_server(context, OPTIONS("early_data", "GET")), "at a server");
    FAILS(start_client(context, NULL, takes), "at a client");
}

static KemwardStatus export(KemwardConnection *from, const char *label, const char *context, uint8_t *to, size_t len) {
    return kemward_connection_export(from, (const uint8_t *)label, strlen(label), (const uint8_t *)context,
                                     strlen(context), to, len, &error);
}

static void exporter(KemwardContext *context) {
    static uint8_t first[20000], second[32];
    OK(start_server(context, NONE));
    OK(start_client(context, NULL, NONE));
    FAILS(export(client, "EXPORTER-a", "", first, 32), "handshake");
    OK(shake());
    OK(export(client, "EXPORTER-a", "x", first, 32));
    OK(export(server, "EXPORTER-a", "x", second, 32));
    assert(!memcmp(first, second, 32));
    OK(export(server, "EXPORTER-a", "y", second, 32));
    assert(memcmp(first, second, 32));
    OK(export(server, "EXPORTER-b", "x", second, 32));
    assert(memcmp(first, second, 32));
    assert(export(client, "EXPORTER-a", "", first, sizeof first) == KEMWARD_STATUS_INVALID_ARGUMENT);
}

static void records(KemwardContext *context) {
    const char **small = OPTIONS("max_fragment_len", "64");
    uint8_t bytes[64];
    KemwardOutput rest = {bytes, sizeof bytes, 0};
    size_t len;
    OK(start_server(context, small));
    OK(start_client(context, NULL, small));
    OK(shake());
    assert(seen.longest_record == 64 + 22);
    OK(kemward_connection_seal(client, (const uint8_t *)"hi", 2, bytes, 23, &len, &error));
    OK(kemward_connection_output(client, &rest, &error));
    assert(len == 0 && rest.len == 24);
    OK(feed(server, bytes, rest.len));
    OK(kemward_connection_seal(client, (const uint8_t *)"hi", 2, bytes, 24, &len, &error));
    assert(len == 24);
    OK(feed(server, bytes, len));
    FAILS(start_server(context, OPTIONS("max_fragment_len", "63")), "between 64");
    FAILS(start_server(context, OPTIONS("max_fragment_len", "16385")), "between 64");
}

static void deferred_keys(KemwardContext *context) {
    const char **defers = OPTIONS("defer_keys", "true");
    withholds_keys = true;
    FAILS(visit(context, defers, context, NULL), "refused the use");
    withholds_keys = false;
    OK(visit(context, defers, context, NULL));
    assert(seen.keys_used == 1 && has(client, "report", "quantum-safe"));
}

static void staples(KemwardContext *context) {
    FAILS(start_client(context, NULL, OPTIONS("request_ocsp", "true")), "without ask");
    FAILS(kemward_connection_set(client, "ocsp_response", (const uint8_t *)"good", 4, &error), "OCSP");
}

int main(void) {
    void (*const tests[])(KemwardContext *) = {allow, profile, early_data, exporter, records, deferred_keys, staples};
    for (size_t at = 0; at < sizeof tests / sizeof *tests; at++) {
        KemwardContext *context = new_context();
        tests[at](context);
        kemward_context_free(context);
    }
    crls();
    kemward_connection_free(client);
    kemward_connection_free(server);
    return 0;
}
