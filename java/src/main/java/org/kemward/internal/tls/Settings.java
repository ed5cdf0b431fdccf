package org.kemward.internal.tls;

import java.util.Arrays;
import java.util.Collection;
import java.util.List;
import java.util.function.Function;
import java.util.function.Predicate;
import javax.net.ssl.SNIHostName;
import javax.net.ssl.SNIMatcher;
import javax.net.ssl.SNIServerName;
import javax.net.ssl.SSLParameters;

/** What an engine, a socket or a server socket has been told. */
sealed class Settings permits SwitchSettings {
    static final String PROTOCOL = "TLSv1.3";

    private static final List<String> OLDER_PROTOCOLS = List.of("TLSv1.2", "TLSv1.1", "TLSv1", "SSLv3", "SSLv2Hello");
    private static final List<String> SUITES =
            List.of("TLS_AES_256_GCM_SHA384", "TLS_CHACHA20_POLY1305_SHA256", "TLS_AES_128_GCM_SHA256");

    String host;
    int port;
    boolean isClient;
    boolean createsSessions = true;
    Function<List<String>, String> alpnSelector;

    private final SSLParameters current = new SSLParameters(supportedSuites(), supportedProtocols());

    Settings(String host, int port) {
        this.host = host;
        this.port = port;
    }

    /** The same settings, for a connection of {@code context}. */
    Settings copy(Context context) {
        Settings copy = new Settings(host, port);
        copy.isClient = isClient;
        copy.createsSessions = createsSessions;
        copy.set(current);
        return copy;
    }

    static String[] supportedSuites() {
        return SUITES.toArray(String[]::new);
    }

    static String[] supportedProtocols() {
        return new String[] {PROTOCOL};
    }

    String[] availableSuites() {
        return supportedSuites();
    }

    String[] availableProtocols() {
        return supportedProtocols();
    }

    String[] enabledSuites() {
        return current.getCipherSuites();
    }

    String[] enabledProtocols() {
        return current.getProtocols();
    }

    /** The live parameters. Suites and protocols are set through the methods here, which check them. */
    SSLParameters current() {
        return current;
    }

    /** Frameworks list older suites and versions by habit. Those are dropped, and only unknown names are refused. */
    void enableSuites(String[] names) {
        current.setCipherSuites(keep(names, SUITES, name -> name.startsWith("TLS_") || name.startsWith("SSL_")));
    }

    void enableProtocols(String[] names) {
        current.setProtocols(keep(names, List.of(PROTOCOL), OLDER_PROTOCOLS::contains));
    }

    private static String[] keep(String[] names, List<String> supported, Predicate<String> isOlder) {
        if (names == null) {
            throw new IllegalArgumentException("the list of names is null");
        }
        for (String name : names) {
            if (name == null || !supported.contains(name) && !isOlder.test(name)) {
                throw new IllegalArgumentException(name + " is not one of " + supported);
            }
        }
        return Arrays.stream(names).filter(supported::contains).toArray(String[]::new);
    }

    SSLParameters get() {
        SSLParameters copy = new SSLParameters(enabledSuites(), enabledProtocols());
        transfer(current, copy);
        // An empty list that came back through set() would turn SNI off for a socket that connects later.
        if (isClient && !serverNames().isEmpty()) {
            copy.setServerNames(serverNames());
        }
        copy.setNamedGroups(namedGroups());
        return copy;
    }

    void set(SSLParameters given) {
        if (given.getCipherSuites() != null) {
            enableSuites(given.getCipherSuites());
        }
        if (given.getProtocols() != null) {
            enableProtocols(given.getProtocols());
        }
        transfer(given, current);
    }

    /** As in the JDK, what is null in {@code from} stays as it was. */
    private static void transfer(SSLParameters from, SSLParameters to) {
        if (from.getNeedClientAuth()) {
            to.setNeedClientAuth(true);
        } else {
            to.setWantClientAuth(from.getWantClientAuth());
        }
        to.setMaximumPacketSize(from.getMaximumPacketSize());
        to.setApplicationProtocols(from.getApplicationProtocols());
        to.setAlgorithmConstraints(either(from, to, SSLParameters::getAlgorithmConstraints));
        to.setEndpointIdentificationAlgorithm(either(from, to, SSLParameters::getEndpointIdentificationAlgorithm));
        to.setServerNames(either(from, to, SSLParameters::getServerNames));
        to.setSNIMatchers(either(from, to, SSLParameters::getSNIMatchers));
        to.setNamedGroups(either(from, to, SSLParameters::getNamedGroups));
        to.setSignatureSchemes(either(from, to, SSLParameters::getSignatureSchemes));
    }

    private static <T> T either(SSLParameters first, SSLParameters second, Function<SSLParameters, T> getter) {
        return getter.apply(getter.apply(first) != null ? first : second);
    }

    /** Null stands for the engine's defaults. */
    String[] namedGroups() {
        return orProperty(current.getNamedGroups(), "jdk.tls.namedGroups");
    }

    String[] signatureSchemes() {
        return orProperty(current.getSignatureSchemes(),
                isClient ? "jdk.tls.client.SignatureSchemes" : "jdk.tls.server.SignatureSchemes");
    }

    private static String[] orProperty(String[] given, String property) {
        String list = System.getProperty(property, "").replace("\"", "").trim();
        return given != null || list.isEmpty() ? given
                : Arrays.stream(list.split("[\\s,]+")).filter(name -> !name.isEmpty()).distinct().toArray(String[]::new);
    }

    /** The names that a client asks for: those that were set, or else its host's. */
    List<SNIServerName> serverNames() {
        if (current.getServerNames() != null) {
            return current.getServerNames();
        }
        return host == null || HostNames.address(host) != null ? List.of() : HostNames.toServerNames(host);
    }

    boolean matches(List<SNIServerName> requested) {
        Collection<SNIMatcher> matchers = current.getSNIMatchers();
        return matchers == null || requested.stream().allMatch(name -> matchers.stream()
                .allMatch(matcher -> matcher.getType() != name.getType() || matcher.matches(name)));
    }

    static String hostIn(List<SNIServerName> names) {
        return names.stream().filter(name -> name.getType() == 0).findFirst()
                .map(name -> new SNIHostName(name.getEncoded()).getAsciiName()).orElse(null);
    }
}
