/* Fetches a page over a socket, and prints the protection report. Usage: fetch ROOTS HOST PORT
 *
 *     cc fetch.c $(pkg-config --cflags --libs kemward) -o fetch
 */
#define _POSIX_C_SOURCE 200809L

#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

#include <kemward.h>

static uint8_t message[512];
static KemwardOutput error = {message, sizeof message, 0};

static void fail(const char *why) {
    fprintf(stderr, "fetch: %s\n", why);
    exit(1);
}

static void check(KemwardStatus status) {
    if (status != KEMWARD_STATUS_OK) fail((const char *)message);
}

static int dial(const char *host, const char *port) {
    const struct timeval timeout = {.tv_sec = 30};
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *addresses;
    int status = getaddrinfo(host, port, &hints, &addresses);
    if (status != 0) fail(gai_strerror(status));
    for (struct addrinfo *address = addresses; address; address = address->ai_next) {
        int fd = socket(address->ai_family, address->ai_socktype, address->ai_protocol);
        if (fd < 0) continue;
        if (setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) == 0 &&
            setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) == 0 &&
            connect(fd, address->ai_addr, address->ai_addrlen) == 0) {
            freeaddrinfo(addresses);
            return fd;
        }
        close(fd);
    }
    fail(strerror(errno));
    return -1;
}

/* Sends all that the connection has for the peer. */
static bool flush(KemwardConnection *connection, int fd) {
    uint8_t bytes[16384];
    KemwardOutput output = {bytes, sizeof bytes, 0};
    while (kemward_connection_output(connection, &output, NULL) == KEMWARD_STATUS_OK) {
        if (output.len == 0) return true;
        for (size_t done = 0; done < output.len;) {
            ssize_t sent = send(fd, bytes + done, output.len - done, MSG_NOSIGNAL);
            if (sent < 0) return false;
            done += (size_t)sent;
        }
    }
    return false;
}

static void send_request(KemwardConnection *connection, const char *host) {
    uint8_t json[16384];
    KemwardOutput report = {json, sizeof json, 0};
    check(kemward_connection_get(connection, "report", &report, &error));
    fprintf(stderr, "%.*s\n", (int)report.len, (const char *)json);

    const char *parts[] = {"GET / HTTP/1.0\r\nHost: ", host, "\r\n\r\n"};
    for (size_t i = 0; i < 3; i++) {
        check(kemward_connection_send(connection, (const uint8_t *)parts[i], strlen(parts[i]), &error));
    }
}

/* Runs the connection until the server's close_notify. */
static void run(KemwardConnection *connection, int fd, const char *host) {
    /* This must hold a whole record, of up to 16,645 bytes. */
    uint8_t input[32768];
    size_t len = 0;
    for (;;) {
        KemwardReceived received;
        KemwardStatus status = kemward_connection_receive(connection, input, len, &received, &error);
        /* After a failure, the output holds the alert. */
        bool is_sent = flush(connection, fd);
        check(status);
        if (received.event == KEMWARD_EVENT_CLOSED) return;
        if (!is_sent) fail(strerror(errno));
        if (received.event == KEMWARD_EVENT_ESTABLISHED) send_request(connection, host);
        if (received.event == KEMWARD_EVENT_DATA) fwrite(input + received.data_offset, 1, received.data_len, stdout);

        len -= received.consumed;
        memmove(input, input + received.consumed, len);
        if (received.event == KEMWARD_EVENT_NEED_INPUT) {
            ssize_t got = recv(fd, input + len, sizeof input - len, 0);
            if (got < 0) fail(errno == EAGAIN ? "the server is silent" : strerror(errno));
            if (got == 0) fail("the connection ended without close_notify, so the data may be truncated");
            len += (size_t)got;
        }
    }
}

int main(int argc, char **argv) {
    if (argc != 4) {
        fputs("usage: fetch ROOTS HOST PORT\n", stderr);
        return 2;
    }
    const char *host = argv[2];
    KemwardContext *context;
    KemwardConnection *connection;
    check(kemward_context_load(argv[1], &context, &error));
    check(kemward_connection_new(context, &connection, &error));
    check(kemward_connection_set(connection, "server_name", (const uint8_t *)host, strlen(host), &error));
    check(kemward_connection_connect(connection, &error));

    int fd = dial(host, argv[3]);
    run(connection, fd, host);
    check(kemward_connection_close(connection, &error));
    /* The page is whole, so it is no failure if the server has left already. */
    flush(connection, fd);

    close(fd);
    kemward_connection_free(connection);
    kemward_context_free(context);
    return 0;
}
