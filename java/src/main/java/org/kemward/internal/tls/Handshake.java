package org.kemward.internal.tls;

import java.io.ByteArrayOutputStream;
import java.lang.foreign.MemorySegment;
import java.lang.ref.WeakReference;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.security.GeneralSecurityException;
import java.security.Principal;
import java.security.cert.X509Certificate;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.List;
import javax.net.ssl.SSLException;
import javax.net.ssl.SSLHandshakeException;
import javax.net.ssl.SSLParameters;
import org.kemward.internal.ffi.Call;
import org.kemward.internal.ffi.Function;
import org.kemward.internal.ffi.NativeException;
import org.kemward.internal.tls.NativeConnection.Event;
import org.kemward.internal.tls.NativeConnection.Received;

/** Configures one native connection, answers its questions from the application's managers, and fills its session. */
final class Handshake {
    private static final int LEAST_PACKET = 64 + Records.OVERHEAD;

    final Session session;

    private final Engine engine;
    private final Context context;
    private final Settings settings;
    private final NativeConnection connection;
    private final SessionCache cache;
    private Constraints constraints;
    private List<String> disabled;
    private String cacheKey;
    private Session offered;
    /** Null until it is known, and empty if there is none. */
    volatile String protocol;
    /** The most that one {@code wrap} may produce. */
    volatile int packetLimit = Integer.MAX_VALUE;

    Handshake(Engine engine, Context context, NativeConnection connection) {
        this.engine = engine;
        this.context = context;
        this.settings = engine.settings;
        this.connection = connection;
        this.cache = settings.isClient ? context.clientSessions : context.serverSessions;
        this.session = new Session(cache, settings.host, settings.port);
        session.engine = new WeakReference<>(engine);
    }

    void start() throws SSLException {
        connection.set("ask", "true");
        if (!settings.isClient) {
            connection.command(Function.CONNECTION_LISTEN);
            return;
        }
        configure(List.of(settings.current().getApplicationProtocols()));
        if (Boolean.parseBoolean(System.getProperty("jdk.tls.client.enableStatusRequestExtension", "true"))) {
            connection.set("request_ocsp", "true");
        }
        session.serverNames = settings.serverNames();
        String name = Settings.hostIn(session.serverNames);
        // An address sends no name. Which host the certificate must hold is the trust manager's business.
        connection.set("server_name", name == null ? "0.0.0.0" : name);
        if (settings.host != null) {
            cacheKey = keyOf(settings.host + " " + settings.port + " " + name);
            offered = resumable(cacheKey);
        }
        byte[] ticket = offered == null ? null : offered.lineage.tickets.pollFirst();
        if (ticket != null) {
            connection.set("ticket", ticket);
            Arrays.fill(ticket, (byte) 0);
        }
        connection.command(Function.CONNECTION_CONNECT);
    }

    /** A session stands in only for one that would face the same trust manager, name check and algorithms. */
    private String keyOf(String peer) {
        String nameCheck = settings.current().getEndpointIdentificationAlgorithm();
        String checkedHost = nameCheck == null || nameCheck.isEmpty() ? null : settings.host;
        return context.serial + " " + nameCheck + " " + checkedHost + " " + Arrays.toString(settings.signatureSchemes())
                + " " + disabled + " " + peer;
    }

    private Session resumable(String key) {
        Session found = cache.find(key);
        return found != null && context.peerCheck.stillPermits(found.lineage.peerChain, constraints, settings.isClient)
                && context.peerCheck.stillPermits(found.lineage.localChain, constraints, !settings.isClient) ? found : null;
    }

    private void configure(List<String> protocols) throws SSLException {
        context.options.forEach(connection::set);
        connection.set("defer_keys", "true");
        limitPackets(settings.current().getMaximumPacketSize());
        constraints = Constraints.with(settings.current().getAlgorithmConstraints());
        disabled = Algorithms.configure(connection, settings, constraints, context.options.get("hqrt"));
        session.signatureAlgorithms = constraints.certificateAlgorithms;
        ByteArrayOutputStream list = new ByteArrayOutputStream();
        for (String name : protocols) {
            if (name.length() > 255) {
                throw new SSLHandshakeException("an application protocol's name has more than 255 bytes");
            }
            list.write(name.length());
            list.writeBytes(name.getBytes(StandardCharsets.ISO_8859_1));
        }
        connection.set("alpn", list.toByteArray());
    }

    private void limitPackets(int size) throws SSLException {
        if (size == 0) {
            return;
        }
        if (size < LEAST_PACKET) {
            throw new SSLHandshakeException("the maximum packet size is " + size + ", and must be at least " + LEAST_PACKET);
        }
        packetLimit = size;
        connection.set("max_fragment_len", Integer.toString(Math.min(size - Records.OVERHEAD, Session.DATA_LENGTH)));
    }

    /** Gives the engine a record, and returns its question, or that it is established or needs more. */
    Event receive(MemorySegment record) throws SSLException {
        try (Call call = new Call()) {
            Received received = connection.receive(call, call.allocate(record.byteSize()).copyFrom(record));
            if (received.event() == Event.ESTABLISHED) {
                complete();
            } else if (received.event() == Event.NEED_INPUT) {
                checkEnd(received);
            }
            return received.event();
        }
    }

    /** Answers {@code question} and any that follow with no more input. Returns whether that completes the handshake. */
    boolean proceed(Event question) throws SSLException {
        Event event = question;
        while (event != Event.NEED_INPUT && event != Event.ESTABLISHED) {
            answer(event);
            event = receive(MemorySegment.NULL);
        }
        return event == Event.ESTABLISHED;
    }

    /** The engine has read all that it can. */
    void checkEnd(Received received) throws SSLException {
        if (received.rest().byteSize() > 0) {
            throw new SSLException("the peer sent something other than a TLS record");
        }
        if (session.report != null && settings.isClient) {
            collectTickets();
        }
    }

    /** Answers an offer or a chain, or uses the private key. Whatever a manager throws turns the peer away. */
    private void answer(Event question) throws SSLException {
        if (question == Event.KEY) {
            connection.command(Function.CONNECTION_ACCEPT);
            return;
        }
        try {
            if (question == Event.CHAIN) {
                checkChain();
            } else if (settings.isClient) {
                present(Der.names(connection.get("offered_authorities")));
            } else {
                answerHello();
            }
            connection.command(Function.CONNECTION_ACCEPT);
        } catch (GeneralSecurityException | SSLException | RuntimeException e) {
            SSLException failure = new SSLHandshakeException(e.getMessage(), e);
            try {
                connection.command(Function.CONNECTION_REJECT);
            } catch (NativeException rejection) {
                failure.addSuppressed(rejection);
            }
            throw failure;
        }
    }

    private void checkChain() throws GeneralSecurityException {
        byte[] joined = connection.get("peer_chain");
        X509Certificate[] chain = Der.certificates(joined);
        // The key that the engine goes on with must be the one that the trust manager saw.
        if (chain.length == 0 || !Arrays.equals(Der.join(chain), joined)) {
            throw new GeneralSecurityException("the peer's certificates are not plain DER");
        }
        if (settings.isClient) {
            session.statusResponses = stapledResponses();
        }
        context.peerCheck.check(chain.clone(), engine, constraints);
        session.lineage.peerChain = chain;
    }

    /** One for each certificate, up to the last that has one. The others are empty. */
    private List<byte[]> stapledResponses() {
        List<byte[]> responses = new ArrayList<>();
        for (ByteBuffer list = ByteBuffer.wrap(connection.get("peer_ocsp_responses")); list.hasRemaining();) {
            responses.add(new byte[list.getChar()]);
            list.get(responses.getLast());
        }
        while (!responses.isEmpty() && responses.getLast().length == 0) {
            responses.removeLast();
        }
        return responses;
    }

    private boolean present(Principal[] issuers) throws GeneralSecurityException {
        List<String> verifiable = new ArrayList<>(List.of(connection.text("offered_keys").split(",")));
        if ("off".equals(context.options.get("kemtls"))) {
            verifiable.removeIf(name -> name.contains("KEM"));
        }
        Identities.Identity identity = context.identities.choose(engine, verifiable, issuers, constraints);
        if (identity != null) {
            connection.present(identity);
            session.lineage.localChain = identity.chain();
        }
        return identity != null;
    }

    private void answerHello() throws GeneralSecurityException, SSLException {
        String name = connection.text("offered_server_name");
        session.serverNames = name.isEmpty() ? List.of() : HostNames.toServerNames(name);
        if (!settings.matches(session.serverNames)) {
            connection.set("refusal", "server_name");
            throw new SSLHandshakeException("no SNIMatcher accepts the name that the client asks for");
        }
        configure(chooseProtocol());
        SSLParameters parameters = settings.current();
        connection.set("client_certificate",
                parameters.getNeedClientAuth() ? "require" : parameters.getWantClientAuth() ? "prefer" : "off");
        Principal[] issuers = Der.names(connection.get("offered_authorities"));
        if (!present(issuers) && (issuers == null || !present(null))) {
            throw new SSLHandshakeException("the key manager has no certificate that the client can verify and the "
                    + "algorithm constraints permit; the client takes " + connection.text("offered_keys"));
        }
        byte[] response = context.identities.ocspResponse(session.lineage.localChain[0]);
        if (response != null) {
            connection.set("ocsp_response", response);
        }
        cacheKey = keyOf(HexFormat.of().formatHex(session.getId()));
        connection.set("session_id", session.getId());
        offered = resumable(keyOf(HexFormat.of().formatHex(connection.get("offered_session_id"))));
        if (offered != null) {
            connection.set("resumable_id", offered.getId());
        }
    }

    /** The list to give the engine, which refuses a client that offers nothing on it. */
    private List<String> chooseProtocol() {
        List<String> offers = new ArrayList<>();
        byte[] list = connection.get("offered_alpn");
        for (int at = 0; at < list.length; at += 1 + offers.getLast().length()) {
            offers.add(new String(list, at + 1, list[at] & 0xff, StandardCharsets.ISO_8859_1));
        }
        List<String> accepted = List.of(settings.current().getApplicationProtocols());
        if (settings.alpnSelector != null && !offers.isEmpty()) {
            String selected = settings.alpnSelector.apply(List.copyOf(offers));
            if (selected == null) {
                connection.set("refusal", "alpn");
                throw new IllegalStateException("the selector accepts none of the client's application protocols");
            }
            accepted = selected.isEmpty() ? List.of() : List.of(selected);
        }
        protocol = accepted.stream().filter(offers::contains).findFirst().orElse("");
        return accepted;
    }

    private void complete() throws SSLException {
        Report report = new Report(connection.text("report"));
        if (report.isResumed()) {
            session.lineage = offered.lineage;
        } else if (!settings.createsSessions) {
            throw new SSLHandshakeException("session creation is off, and no session could be resumed");
        }
        protocol = new String(connection.get("alpn"), StandardCharsets.ISO_8859_1);
        session.report = report;
        if (cacheKey != null) {
            cache.put(cacheKey, session);
        }
    }

    /** Its other tickets would fail in the same way. */
    void abandon() {
        if (settings.isClient && offered != null) {
            offered.lineage.dropTickets();
        }
    }

    private void collectTickets() {
        for (byte[] ticket = connection.get("ticket"); ticket.length > 0; ticket = connection.get("ticket")) {
            session.lineage.keep(ticket);
        }
    }
}
