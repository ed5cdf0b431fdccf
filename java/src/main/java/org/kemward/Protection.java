package org.kemward;

import java.util.Optional;
import javax.net.ssl.SSLSession;
import org.kemward.internal.tls.Report;

/** The protection report: what really protects a connection. docs/reference/protection-report.md defines each field. */
public final class Protection {
    private final Report report;

    private Protection(Report report) {
        this.report = report;
    }

    /**
     * The report of a connection that one of Kemward's contexts has completed. It is empty for any other. Where the
     * JDK's TLS ran the handshake, a name that the JDK does not show is {@code unknown}, and each boolean is false.
     */
    public static Optional<Protection> of(SSLSession session) {
        return session.getValue(Report.KEY) instanceof Report report ? Optional.of(new Protection(report))
                : Optional.empty();
    }

    /** Whether Kemward's engine ran the handshake, and not the JDK's TLS. */
    public boolean ranOnKemward() {
        return !report.field("engine").equals("jdk");
    }

    /** The report in one word: {@code quantum-safe}, {@code key-exchange-only}, {@code classical} or {@code unknown}. */
    public String verdict() {
        return report.field("verdict");
    }

    /** The version of TLS, such as {@code TLSv1.3}. */
    public String version() {
        return report.field("version");
    }

    /** The key exchange group, such as {@code X25519MLKEM768}. */
    public String group() {
        return report.field("group");
    }

    /** How the server proved who it is: {@code signature}, {@code kem} or {@code kem-pdk}. */
    public String authentication() {
        return report.field("authentication");
    }

    /** Whether a ticket was used. */
    public boolean isResumed() {
        return report.isResumed();
    }

    /** Whether the keys depend on an HQRT secret. */
    public boolean usesHqrt() {
        return Boolean.parseBoolean(report.field("hqrt"));
    }

    /** Whether recorded traffic stays secret from a quantum computer. */
    public boolean hasQuantumSafeConfidentiality() {
        return Boolean.parseBoolean(report.field("confidentiality"));
    }

    /** Whether it stays so even if a ticket or a long-term key is stolen later. */
    public boolean hasQuantumSafeForwardSecrecy() {
        return Boolean.parseBoolean(report.field("forward_secrecy"));
    }

    /** Whether the server's key and every signature in its chain are post-quantum. */
    public boolean hasQuantumSafeServerAuthentication() {
        return Boolean.parseBoolean(report.field("server_authentication"));
    }

    /** Whether the client showed a certificate, and its key and every signature in its chain are post-quantum. */
    public boolean hasQuantumSafeClientAuthentication() {
        return Boolean.parseBoolean(report.field("client_authentication"));
    }

    /** The whole report. */
    public String toJson() {
        return report.json();
    }

    @Override
    public String toString() {
        return toJson();
    }
}
