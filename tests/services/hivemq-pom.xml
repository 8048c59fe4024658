<?xml version="1.0" encoding="UTF-8"?>
<!-- Names the jars of the HiveMQ Community Edition broker that the tests run. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>edgeids</groupId>
  <artifactId>test-hivemq</artifactId>
  <version>1</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency>
      <groupId>com.hivemq</groupId>
      <artifactId>hivemq-community-edition-embedded</artifactId>
      <version>2025.5</version>
    </dependency>
  </dependencies>
</project>
