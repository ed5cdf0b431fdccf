/** Post-quantum algorithms and quantum-safe TLS 1.3, as the security provider {@code Kemward}. */
module org.kemward {
    exports org.kemward;

    provides java.security.Provider with org.kemward.KemwardProvider;
}
