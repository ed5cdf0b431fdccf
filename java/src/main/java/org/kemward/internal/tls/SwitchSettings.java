package org.kemward.internal.tls;

import java.util.Arrays;
import java.util.List;
import java.util.Map;
import javax.net.ssl.SNIServerName;
import javax.net.ssl.SSLParameters;

/** Settings that keep the older versions and suites too, and say whose TLS they call for. */
final class SwitchSettings extends Settings {
    enum Choice { KEMWARD, JDK, BY_HELLO }

    final JdkTls jdk;
    final Map<String, String> options;

    private final Identities identities;
    /** These two are null while they are the defaults, which differ between a client and a server. */
    private String[] suites;
    private String[] protocols;
    private boolean prefersOwnOrder = true;

    SwitchSettings(JdkTls jdk, Context context, String host, int port) {
        super(host, port);
        this.jdk = jdk;
        this.options = context.options;
        this.identities = context.identities;
    }

    @Override
    Settings copy(Context context) {
        SwitchSettings copy = new SwitchSettings(jdk, context, host, port);
        copy.isClient = isClient;
        copy.createsSessions = createsSessions;
        copy.set(explicit());
        copy.suites = suites;
        copy.protocols = protocols;
        return copy;
    }

    private boolean isBound() {
        return Policy.binds(options, isClient);
    }

    /** Narrows the live parameters to what Kemward's engine has, and says who is to run the handshake. */
    Choice choose() {
        String[] allSuites = enabledSuites();
        String[] allProtocols = enabledProtocols();
        super.enableSuites(allSuites);
        super.enableProtocols(allProtocols);
        int ownSuites = current().getCipherSuites().length;
        int ownProtocols = current().getProtocols().length;
        if (isBound()) {
            return Choice.KEMWARD;
        }
        boolean hasOnlyTls13 = ownSuites == allSuites.length || ownProtocols == allProtocols.length;
        if (!hasOnlyTls13 && (isClient || ownSuites == 0 || ownProtocols == 0) || identities.needJdk(isClient)) {
            return Choice.JDK;
        }
        return hasOnlyTls13 ? Choice.KEMWARD : Choice.BY_HELLO;
    }

    /** Code asks for the context "TLSv1.2" by habit. Under a policy it gets the one version that can meet it. */
    private SSLParameters defaults() {
        SSLParameters defaults = isClient ? jdk.clientDefaults() : jdk.serverDefaults();
        return isBound() && !List.of(defaults.getProtocols()).contains(PROTOCOL)
                ? new SSLParameters(supportedSuites(), supportedProtocols()) : defaults;
    }

    @Override
    String[] availableSuites() {
        return jdk.suites().toArray(String[]::new);
    }

    @Override
    String[] availableProtocols() {
        return jdk.protocols().toArray(String[]::new);
    }

    @Override
    String[] enabledSuites() {
        return suites == null ? defaults().getCipherSuites() : suites.clone();
    }

    @Override
    String[] enabledProtocols() {
        return protocols == null ? defaults().getProtocols() : protocols.clone();
    }

    @Override
    void enableSuites(String[] names) {
        super.enableSuites(names);
        suites = Arrays.stream(names).filter(jdk.suites()::contains).toArray(String[]::new);
    }

    @Override
    void enableProtocols(String[] names) {
        super.enableProtocols(names);
        protocols = Arrays.stream(names).filter(jdk.protocols()::contains).toArray(String[]::new);
    }

    @Override
    SSLParameters get() {
        SSLParameters all = super.get();
        all.setUseCipherSuitesOrder(prefersOwnOrder);
        return all;
    }

    @Override
    void set(SSLParameters given) {
        super.set(given);
        prefersOwnOrder = given.getUseCipherSuitesOrder();
    }

    /** What was set. TLS 1.3 stays enabled, or the JDK would send no downgrade sentinel (RFC 8446, 4.1.3). */
    SSLParameters explicit() {
        SSLParameters all = get();
        // A name that only follows from the host is left for the receiver to derive.
        List<SNIServerName> names = current().getServerNames();
        // HttpsURLConnection sets even an address as the name on any socket but the JDK's. RFC 6066 forbids sending it.
        boolean isAddress = names != null && host != null && host.equals(hostIn(names)) && HostNames.address(host) != null;
        all.setServerNames(isAddress ? null : names);
        return all;
    }
}
