package org.kemward.internal.tls;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.Enumeration;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Objects;
import javax.net.ssl.SSLSession;
import javax.net.ssl.SSLSessionContext;

/** The sessions that may be resumed: a server's by ID, and a client's by whom they are with. */
final class SessionCache implements SSLSessionContext {
    private final LinkedHashMap<String, Session> sessions = new LinkedHashMap<>(16, 0.75f, true);
    private volatile int timeoutSeconds = defaultTimeout();
    private volatile int capacity = Math.max(0, Integer.getInteger("javax.net.ssl.sessionCacheSize", 20_480));

    /** The JDK's cache for the same context, if there is one, which has the same limits and is listed with this. */
    private SSLSessionContext shared;

    /** As in the JDK, the property counts for both sides, and only up to the 7 days of RFC 8446, section 4.6.1. */
    private static int defaultTimeout() {
        int seconds = Integer.getInteger("jdk.tls.server.sessionTicketTimeout", -1);
        return seconds < 0 || seconds > 604_800 ? 86_400 : seconds;
    }

    synchronized void share(SSLSessionContext jdk) {
        shared = jdk;
        jdk.setSessionTimeout(timeoutSeconds);
        jdk.setSessionCacheSize(capacity);
    }

    synchronized Session find(String key) {
        Session session = sessions.get(key);
        return session != null && session.isValid() ? session : null;
    }

    synchronized void put(String key, Session session) {
        sessions.put(key, session);
        trim();
    }

    private void trim() {
        while (!sessions.isEmpty()
                && (capacity > 0 && sessions.size() > capacity || !sessions.firstEntry().getValue().isValid())) {
            sessions.pollFirstEntry();
        }
    }

    @Override
    public synchronized SSLSession getSession(byte[] id) {
        Objects.requireNonNull(id, "id");
        return sessions.values().stream().filter(session -> session.isValid() && Arrays.equals(session.getId(), id))
                .<SSLSession>map(session -> session).findFirst()
                .orElseGet(() -> shared == null ? null : shared.getSession(id));
    }

    @Override
    public synchronized Enumeration<byte[]> getIds() {
        List<byte[]> ids = shared == null ? new ArrayList<>() : Collections.list(shared.getIds());
        sessions.values().stream().filter(Session::isValid).map(Session::getId).forEach(ids::add);
        return Collections.enumeration(ids);
    }

    @Override
    public synchronized void setSessionTimeout(int seconds) {
        timeoutSeconds = notNegative(seconds);
        if (shared != null) {
            shared.setSessionTimeout(seconds);
        }
    }

    @Override
    public int getSessionTimeout() {
        return timeoutSeconds;
    }

    @Override
    public synchronized void setSessionCacheSize(int size) {
        capacity = notNegative(size);
        if (shared != null) {
            shared.setSessionCacheSize(size);
        }
        trim();
    }

    @Override
    public int getSessionCacheSize() {
        return capacity;
    }

    private static int notNegative(int value) {
        if (value < 0) {
            throw new IllegalArgumentException(value + " is negative");
        }
        return value;
    }
}
