package org.kemward.internal.tls;

import java.security.GeneralSecurityException;
import java.security.NoSuchProviderException;
import java.security.SecureRandom;
import java.util.Arrays;
import java.util.List;
import java.util.stream.Stream;
import javax.net.ssl.KeyManager;
import javax.net.ssl.SSLContext;
import javax.net.ssl.SSLEngine;
import javax.net.ssl.SSLParameters;
import javax.net.ssl.SSLSession;
import javax.net.ssl.TrustManager;

/** The JDK's own TLS, on the same managers, for the connections that may need a version before 1.3. */
record JdkTls(SSLContext context, List<String> suites, List<String> protocols, SSLParameters clientDefaults,
        SSLParameters serverDefaults) {
    /** Null if the JDK's TLS is removed, or fails to load because jdk.tls.namedGroups has only groups that it lacks. */
    static JdkTls open(String name, KeyManager[] keys, TrustManager[] trust, SecureRandom random)
            throws GeneralSecurityException {
        try {
            SSLContext context = SSLContext.getInstance(name, "SunJSSE");
            context.init(keys, trust, random);
            SSLEngine engine = context.createSSLEngine();
            engine.setUseClientMode(false);
            return new JdkTls(context, union(Settings.supportedSuites(), engine.getSupportedCipherSuites()),
                    union(Settings.supportedProtocols(), engine.getSupportedProtocols()),
                    context.getDefaultSSLParameters(), engine.getSSLParameters());
        } catch (NoSuchProviderException | LinkageError noJdkTls) {
            return null;
        }
    }

    private static List<String> union(String[] first, String[] second) {
        return Stream.concat(Arrays.stream(first), Arrays.stream(second)).distinct().toList();
    }

    /** Gives a session of the JDK's its report. The JDK does not show the group, so TLS 1.3 has no known verdict. */
    static SSLSession reported(SSLSession session) {
        if (session.getValue(Report.KEY) == null && !session.getCipherSuite().equals("SSL_NULL_WITH_NULL_NULL")) {
            session.putValue(Report.KEY, new Report("""
                    {"engine":"jdk","verdict":"%s","version":"%s","cipher_suite":"%s",\
                    "group":"unknown","handshake":"unknown","authentication":"unknown"}""".formatted(
                    session.getProtocol().equals(Settings.PROTOCOL) ? "unknown" : "classical", session.getProtocol(),
                    session.getCipherSuite())));
        }
        return session;
    }
}
